package file_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

func ExampleNew() {
	source, err := file.New(file.Config{Paths: []string{"testdata/flags.yaml"}})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{source}})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = flags.Run(ctx) }()

	if flags.WaitReady(ctx) == nil {
		for _, item := range flags.Snapshot().Diff(nil) {
			fmt.Println(item.Kind, item.Key)
		}
	}
	// Output:
	// flag banner
	// flag batch-size
	// flag new-checkout
	// segment beta-testers
}
