package file

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// ReadOptions configure [Read].
type ReadOptions struct {
	// MaxBytes limits the document, and what its YAML aliases expand to. Default 256 MiB.
	MaxBytes int64
	// Overrides is [pipeline.Request.Overrides]. The checks are then stricter, and a record is ignored.
	Overrides bool
	// Undated ignores a record, so that a dump, edited or not, is a flag file like any other.
	Undated bool
	// Logger gets the warnings. Default [slog.Default].
	Logger *slog.Logger
}

// Read reads one flag file, in JSON or YAML, as a Full.
//
// A dated document from [Write] gives the copy that was written, with its Provenance and
// its overrides marked, for the loop to take out. Any other is [pipeline.Unconfirmed].
//
// An error wraps [pipeline.ErrInvalidData], unless it is r's or ctx's. A document from
// Write is invalid if it has been cut, damaged or edited, but may have been reformatted.
func Read(ctx context.Context, r io.Reader, opts ReadOptions) (pipeline.ChangeSet, error) {
	limit := cmp.Or(opts.MaxBytes, wire.DefaultMaxBytes)
	content, err := io.ReadAll(io.LimitReader(r, min(limit, math.MaxInt64-1)+1))
	if err != nil {
		return pipeline.ChangeSet{}, err
	}
	if int64(len(content)) > limit {
		return pipeline.ChangeSet{}, tooLarge(limit)
	}
	all := newCollector(opts.Logger, limit)
	all.overrides, all.dated = opts.Overrides, !opts.Overrides && !opts.Undated
	if err := all.addFile(ctx, "the document", content); err != nil {
		return pipeline.ChangeSet{}, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", pipeline.ErrInvalidData, err))
	}
	return *all.full(), nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("%w: larger than the limit of %d bytes (MaxBytes)", pipeline.ErrInvalidData, limit)
}
