// Command backup saves a snapshot in a folder, and then starts from it in an outage.
// The backup is in snapshot.go. An embedded server stands in for LaunchDarkly.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"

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
	folder, err := os.MkdirTemp("", "flags")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "flags.json")
	server := flagtest.NewInMemoryServer(sdkKey)
	defer server.Close()
	server.SetFlag("new-checkout", json.RawMessage(`true`))

	if err := onceReady(server, path, func(flags *flagpipe.Composite) error { return save(flags, path) }); err != nil {
		return err
	}
	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	return onceReady(server, path, func(flags *flagpipe.Composite) error {
		data, status := flags.Current()
		origin, _ := data.Origin(pipeline.KindFlag, "new-checkout")
		fmt.Printf("%s, and serving new-checkout from the %s\n", status.State, origin.Source)
		return nil
	})
}

// onceReady starts a pipeline that has the file as its backup, calls use, and stops it.
func onceReady(server *flagtest.Server, path string, use func(*flagpipe.Composite) error) error {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: sdkKey, StreamURL: server.URL(), PollURL: server.URL(), Client: server.Client(), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	if err := addBackup(&cfg, path); err != nil {
		return err
	}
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
		return use(flags)
	})
	return group.Wait()
}
