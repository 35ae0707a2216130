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
	return pipeline.NewPoller("blob", every, func(ctx context.Context, _ pipeline.Request) (pipeline.Result, error) {
		blob, err := fetch(ctx)
		if err != nil {
			return pipeline.Result{}, err // the loop waits, and tries again
		}
		// A Full each time is fine: watchers hear only of what differs.
		outcome, err := protocol.DecodeFDv1Poll(bytes.NewReader(blob))
		return pipeline.Result{Data: outcome.Data}, err
	})
}
