package http

import (
	"context"
	"io"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// A progressReader reports a body's progress, and defers its stall timer.
type progressReader struct {
	ctx   context.Context
	r     io.Reader
	stall *time.Timer // nil if the poll has a Timeout of its own
}

func (r *progressReader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	if n > 0 {
		pipeline.Progress(r.ctx)
		if r.stall != nil {
			r.stall.Reset(wire.StallLimit)
		}
	}
	return n, err
}
