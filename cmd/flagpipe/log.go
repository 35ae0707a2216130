package main

import (
	"context"
	"io"
	"log/slog"

	"github.com/flagpipe/flagpipe/monitor"
)

func newLogger(w io.Writer, verbose bool) *slog.Logger {
	if verbose {
		return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return slog.New(quietHandler{slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn})})
}

// A quietHandler drops the lines made from transitions, which the timeline or the
// one closing line already gives. Those about the cache and the like remain.
type quietHandler struct{ slog.Handler }

func (h quietHandler) Handle(ctx context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if _, transition := attr.Value.Any().(monitor.EventKind); transition {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}
