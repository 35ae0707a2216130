// Command service runs a pipeline in an errgroup, beside the work that reads its
// flags. An embedded server stands in for LaunchDarkly.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

const sdkKey = "example-sdk-key"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	server, err := flagtest.NewServer(sdkKey)
	if err != nil {
		return err
	}
	defer server.Close()
	server.SetFlag("batch-size", json.RawMessage(`10`))

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: sdkKey, StreamURL: server.URL(), PollURL: server.URL()})
	if err != nil {
		return err
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error {
		defer stop() // when the work is done, so is the pipeline
		return work(ctx, flags, func() { server.SetFlag("batch-size", json.RawMessage(`50`)) })
	})
	return group.Wait()
}

// work reads a flag once there is data, then waits to hear of a change.
func work(ctx context.Context, flags *flagpipe.Composite, changeUpstream func()) error {
	if err := flags.WaitReady(ctx); err != nil {
		return err
	}
	item, _ := flags.Snapshot().Get(pipeline.KindFlag, "batch-size")
	if err := show(item); err != nil {
		return err
	}

	updates := flags.Watch(ctx)
	<-updates // the first is the present
	changeUpstream()
	for update := range updates {
		if len(update.Changes) > 0 {
			return show(update.Changes[0].Item)
		}
	}
	return nil
}

func show(item pipeline.Item) error {
	var flag struct{ Variations []int }
	if err := json.Unmarshal(item.Object, &flag); err != nil {
		return fmt.Errorf("reading the flag %q: %w", item.Key, err)
	}
	fmt.Printf("%s is at version %d, with the variations %v\n", item.Key, item.Version, flag.Variations)
	return nil
}
