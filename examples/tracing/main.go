// Command tracing wraps the preset's sources, in trace.go, and prints what they do.
// An embedded server stands in for LaunchDarkly.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	const sdkKey = "example-sdk-key"
	server := flagtest.NewInMemoryServer(sdkKey)
	defer server.Close()
	server.SetFlag("new-checkout", json.RawMessage(`true`))

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: sdkKey, StreamURL: server.URL(), PollURL: server.URL(), Client: server.Client(), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	traceSources(cfg, slog.New(slog.NewTextHandler(out, nil)))
	flags, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error {
		defer stop()
		if err := flags.WaitReady(ctx); err != nil {
			return err
		}
		return flags.Refresh(ctx) // returns once the stream has answered too
	})
	return group.Wait()
}
