package undo

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"slices"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// InForce has the overrides that a new file must not lift, or clash with.
type InForce struct {
	// Replaced are in the file that the new one will replace. Beside are in the other files.
	Replaced, Beside []pipeline.Change
}

// ReadInForce reads the files, of which the last is the one to be replaced. A missing or invalid file has no overrides.
func ReadInForce(ctx context.Context, paths []string) (all InForce) {
	for _, path := range paths {
		all.Beside, all.Replaced = append(all.Beside, all.Replaced...), nil
		content, _ := os.ReadFile(path) //nolint:gosec // the relay's own overrides
		if set, err := readOverrides(ctx, content); err == nil {
			all.Replaced = set.Changes
		}
	}
	return all
}

func readOverrides(ctx context.Context, content []byte) (pipeline.ChangeSet, error) {
	return file.Read(ctx, bytes.NewReader(content), file.ReadOptions{Overrides: true, Logger: slog.New(slog.DiscardHandler)})
}

func (all InForce) hasWhole(id pipeline.ItemID) bool {
	return slices.ContainsFunc(slices.Concat(all.Replaced, all.Beside), func(c pipeline.Change) bool {
		_, isValue := label.Value(c.Item)
		return c.ID() == id && !isValue
	})
}
