package main

import (
	"bytes"
	"context"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

// blobSource follows a document of the form {"flags": {…}, "segments": {…}}, from
// wherever fetch gets it: an object store, a database row, a key in Redis.
func blobSource(fetch func(context.Context) ([]byte, error), every time.Duration) pipeline.Source {
	return pipeline.NewSource("blob", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		for {
			blob, err := fetch(ctx)
			if err != nil {
				return err // the loop backs off, and runs this again
			}
			outcome, err := protocol.DecodeFDv1Poll(bytes.NewReader(blob))
			if err != nil {
				return err
			}
			// A Full each time is fine: watchers hear only of what differs.
			if err := pipeline.Send(ctx, out, pipeline.Result{Data: outcome.Data}); err != nil {
				return err
			}
			select {
			case <-time.After(every):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}
