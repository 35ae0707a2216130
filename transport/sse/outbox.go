package sse

import (
	"context"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// An outbox sends a stream's results. It holds a header's directive back to
// travel with the first change set, since obeying at once would drop that data,
// but not for long: the data may never come.
type outbox struct {
	ctx      context.Context // the attempt's
	out      chan<- pipeline.Result
	directed bool // a directive has come, sent or not
	timer    *time.Timer

	mu   sync.Mutex // held through a send, so none is under way after close
	held *pipeline.Directive
}

func newOutbox(ctx context.Context, out chan<- pipeline.Result, resp wire.Response) *outbox {
	o := &outbox{ctx: ctx, out: out, held: resp.Directive, directed: resp.Directive != nil}
	if o.directed {
		o.timer = time.AfterFunc(wire.DirectiveWait, func() { _ = o.send(pipeline.Result{}) })
	}
	return o
}

func (o *outbox) replaceDirective(d *pipeline.Directive) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held, o.directed = d, true
}

// close sends a directive that is still held, with the error that ended the stream.
func (o *outbox) close(cause error) {
	if o.timer != nil {
		o.timer.Stop()
	}
	_ = o.send(pipeline.Result{Err: cause}) // it fails only if the attempt was cancelled
}

// send adds any directive that is held. With neither that nor data, it sends nothing.
func (o *outbox) send(result pipeline.Result) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if result.Data == nil && o.held == nil {
		return nil
	}
	result.Fallback, o.held = o.held, nil
	return pipeline.Send(o.ctx, o.out, result)
}
