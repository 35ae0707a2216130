// Package consumer lets ldsdk, and tests, hook into the Composite that they run,
// with no public API. The hooks travel in the context given to Run.
package consumer

import (
	"context"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Hooks must not block. Any may be zero.
type Hooks struct {
	// FullTransfer is called on the loop once a source's Full is readable, even one
	// that changed nothing and so reaches no watcher.
	FullTransfer func()
	// Unparsable lists the items held that the consumer cannot parse, sorted by kind
	// and key, in a slice that the caller may keep. Any goroutine may call it.
	Unparsable func() []pipeline.ItemID
	// Seed fixes the loop's jitter, so that a test's schedule replays.
	Seed uint64
}

type contextKey struct{}

// Into returns a context that carries h.
func (h Hooks) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, h)
}

// From returns the hooks in ctx, or none.
func From(ctx context.Context) Hooks {
	hooks, _ := ctx.Value(contextKey{}).(Hooks)
	return hooks
}
