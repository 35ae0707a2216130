package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe"
)

// refreshOnNewKey runs until ctx ends. The client was made with the key last.
func refreshOnNewKey(ctx context.Context, flags *flagpipe.Composite, sdkKey func() string, last string) {
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		if key := sdkKey(); key != last {
			last = key
			limited, cancel := context.WithTimeout(ctx, 30*time.Second)
			if err := flags.Refresh(limited); err != nil {
				slog.Warn("no flags yet with the new key", "error", err)
			}
			cancel()
		}
	}
}
