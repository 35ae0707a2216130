package main

import (
	"bytes"
	"context"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// blobSource follows a flag file, from wherever fetch gets it:
// an object store, a database row, a key in Redis.
func blobSource(fetch func(context.Context) ([]byte, error), every time.Duration) pipeline.Source {
	return pipeline.NewPoller("blob", every, func(ctx context.Context, req pipeline.Request) (pipeline.Result, error) {
		blob, err := fetch(ctx)
		if err != nil {
			return pipeline.Result{}, err // the loop waits, and tries again
		}
		// A Full each time is fine: watchers hear only of what differs.
		set, err := file.Read(ctx, bytes.NewReader(blob), file.ReadOptions{Overrides: req.Overrides, Logger: req.Logger})
		return pipeline.Result{Data: &set}, err
	})
}
