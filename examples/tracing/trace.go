package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

// traceSources wraps each of the preset's sources. They behave as before.
func traceSources(cfg flagpipe.Config, log *slog.Logger) {
	for _, list := range [][]pipeline.Source{cfg.Initializers, cfg.Synchronizers, cfg.FDv1} {
		for i, source := range list {
			list[i] = traced(source, log.With("source", source.Name()))
		}
	}
}

// traced logs each attempt and each change set. A tracer would begin a span and add events to it.
func traced(source pipeline.Source, log *slog.Logger) pipeline.Source {
	source = pipeline.Intercept(source, func(r pipeline.Result) pipeline.Result {
		if r.Data != nil {
			log.Info("change set", "intent", r.Data.Intent, "changes", len(r.Data.Changes))
		}
		return r
	})
	return pipeline.NewSource(source.Name(), func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		began := time.Now()
		err := source.Run(ctx, req, out)
		log.Info("attempt ended", "took", time.Since(began), "error", err)
		return err
	})
}
