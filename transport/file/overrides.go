package file

import (
	"context"
	"log/slog"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// ParseOverrides reads content as a source of overrides would read a file with that name.
// It is for a program that writes such files, and wants them to be valid.
func ParseOverrides(ctx context.Context, name string, content []byte) (*pipeline.ChangeSet, error) {
	req := pipeline.Request{Overrides: true, Logger: slog.New(slog.DiscardHandler)}
	return files{Paths: []string{name}, MaxBytes: wire.DefaultMaxBytes}.parse(ctx, req, [][]byte{content}, []bool{false})
}
