package sse

import (
	"context"
	"io"
	"time"

	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// An idleReader cancels the request when one read waits too long. Its timer runs
// only during a read, so a slow loop is not taken for a silent server.
type idleReader struct {
	r     io.Reader
	limit time.Duration
	timer *time.Timer
}

func newIdleReader(r io.Reader, limit time.Duration, cancel context.CancelCauseFunc) *idleReader {
	timer := time.AfterFunc(time.Hour, func() { cancel(wire.Timeout("the stream is idle: not a byte", limit)) })
	timer.Stop()
	return &idleReader{r: r, limit: limit, timer: timer}
}

func (r *idleReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.limit)
	defer r.timer.Stop()
	return r.r.Read(p)
}
