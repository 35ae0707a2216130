package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// overridesIn takes a file as broken if the Go SDK cannot parse an item in it. Behind
// serve, that SDK would drop every transfer that had the item, and stay VALID.
func overridesIn(path string) (pipeline.Source, error) {
	source, err := file.New(file.Config{Name: "overrides", Paths: []string{path}, Optional: true})
	if err != nil {
		return nil, err
	}
	return pipeline.NewSource(source.Name(), func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		results := make(chan pipeline.Result)
		var group errgroup.Group
		group.Go(func() error {
			defer close(results)
			return source.Run(ctx, req, results)
		})
		var fault error // of the file as it is, so a confirmation does not clear it
		for r := range results {
			if r.Data != nil && r.Data.Intent == pipeline.Full {
				fault = firstUnparsable(path, r.Data.Changes)
			}
			if r.Data != nil && fault != nil {
				r = pipeline.Result{Err: fault}
			}
			_ = pipeline.Send(ctx, out, r) // if ctx has ended, so will the source
		}
		return group.Wait()
	}), nil
}

func firstUnparsable(path string, items []pipeline.Change) error {
	for _, item := range items {
		if err := sdkcheck.Fault(item.Item); err != nil {
			return fmt.Errorf("%s: %w: an SDK cannot parse the %s %.80q: %w", path, pipeline.ErrInvalidData, item.Kind, item.Key, err)
		}
	}
	return nil
}
