package main

import (
	"context"
	"io"
	"log/slog"
)

func newLogger(w io.Writer, verbose bool) *slog.Logger {
	if verbose {
		return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return slog.New(quietHandler{slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn})})
}

// A quietHandler drops the warnings about sources that the timeline, or the one
// closing line, already gives. Those about the cache and the like remain.
type quietHandler struct{ slog.Handler }

func (h quietHandler) Handle(ctx context.Context, r slog.Record) error {
	switch r.Message {
	case "source failed", "still failing", "source retired", "failing over", "no source is left",
		"falling back to FDv1", "no FDv1 source to run; waiting for recovery", "ready on unconfirmed data":
		return nil
	default:
		return h.Handler.Handle(ctx, r)
	}
}
