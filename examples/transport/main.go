// Command transport runs a custom transport, which is in source.go. Its test
// puts it through the conformance kit.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	fetch := func(context.Context) ([]byte, error) {
		return []byte(`{"flagValues": {"new-checkout": true}}`), nil
	}
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{blobSource(fetch, time.Minute)}})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var group errgroup.Group
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error {
		defer stop()
		err := flags.WaitReady(ctx)
		for item := range flags.Snapshot().All() {
			fmt.Printf("%s delivered the %s %s\n", flags.Status().Source, item.Kind, item.Key)
		}
		return err
	})
	return group.Wait()
}
