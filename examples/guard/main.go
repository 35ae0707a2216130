// Command guard runs a stage, which is in guard.go, that refuses a mass deletion.
// An embedded server stands in for LaunchDarkly.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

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
	var deletions []pipeline.Change
	for i := range 20 {
		server.SetFlag(fmt.Sprint("flag-", i), json.RawMessage(`true`))
		deletions = append(deletions, pipeline.Delete(pipeline.KindFlag, fmt.Sprint("flag-", i), 2))
	}

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: sdkKey, StreamURL: server.URL(), PollURL: server.URL()})
	if err != nil {
		return err
	}
	cfg.Stages = []pipeline.Stage{refuseMassDeletion(10)}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var group errgroup.Group
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error {
		defer stop()
		if err := flags.WaitReady(ctx); err != nil {
			return err
		}
		server.Apply(deletions...)
		for update := range flags.Watch(ctx) {
			if update.Status.LastError != nil {
				fmt.Printf("%v\n%d flags are still served\n", update.Status.LastError, update.Snapshot.Len())
				break
			}
		}
		return nil
	})
	return group.Wait()
}
