// Package file gets flag data from files in LaunchDarkly's flag file format, in
// JSON or YAML.
//
// As an initializer the source reads the files once. As a synchronizer it also
// notices a change within two seconds, however it was saved: in place, by
// rename, or by a swapped symbolic link as in a Kubernetes ConfigMap. While a
// file is missing or invalid it reports the error, and the last good data stays.
//
// Beside a server, a file's flags are defaults: they are served only while none of the
// server's are held. But a lone file that [Write] made, and nobody has edited, is a dated
// copy when it is a backup or an initializer. [Read] reads one from anywhere else.
//
// As overrides, a file is also invalid if it has an item that an SDK could not parse,
// a flag that would serve no value, or anything else that would be ignored. A file that
// has held overrides does not lift them by being blank, as in a slow save, or by losing its folder.
// At a start, a missing folder makes the overrides incomplete, which fails readiness probes.
package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/filewatch"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// confirmEvery is how often unchanged files confirm the data.
const confirmEvery = time.Minute

var unconfirmed = pipeline.Provenance{Trust: pipeline.Unconfirmed}

// Config configures a file source.
type Config struct {
	// Name defaults to "file".
	Name string
	// Paths are the files, which together make one Full with no selector. A key
	// may be in only one of them, unless FirstWins is set.
	Paths []string
	// MaxBytes limits the files together, and also what their YAML aliases expand
	// to. Default 256 MiB.
	MaxBytes int64
	// Optional makes a file that is missing, empty or all comments hold no items, as a
	// file of overrides usually does. The first read is delivered at once, however new
	// the files are.
	Optional bool
	// FirstWins takes a key that several files have from the first of them in
	// Paths, so that a local file can be laid over a shared one.
	FirstWins bool
}

// New returns a source that reads the files. They need not exist yet.
func New(cfg Config) (pipeline.Source, error) {
	switch {
	case len(cfg.Paths) == 0 || slices.Contains(cfg.Paths, ""):
		return nil, errors.New("the file source needs at least one path, and no empty one")
	case cfg.MaxBytes < 0:
		return nil, fmt.Errorf("MaxBytes is negative (%d)", cfg.MaxBytes)
	}
	cfg.Paths = slices.Clone(cfg.Paths)
	cfg.MaxBytes = cmp.Or(cfg.MaxBytes, wire.DefaultMaxBytes)
	return source{pipeline.NewSource(cmp.Or(cfg.Name, "file"), files(cfg).run), cfg.Paths}, nil
}

type source struct {
	pipeline.Source
	paths []string
}

// String names the files, so that a pipeline keeps their overrides apart from those of other files.
func (s source) String() string {
	var names []string
	for _, path := range s.paths {
		absolute, _ := filepath.Abs(path)
		names = append(names, cmp.Or(absolute, path))
	}
	return strings.Join(names, ", ")
}

type files Config

func (f files) run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	watched := filewatch.Files{Paths: f.Paths, Optional: f.Optional, FirstAtOnce: f.Optional || req.Overrides, MaxBytes: f.MaxBytes}
	watched.TooLarge = tooLarge(f.MaxBytes)
	holding := slices.Repeat([]bool{req.OverridesHeld}, len(f.Paths))
	var valid bool
	var sentAt time.Time
	for state := range watched.Watch(ctx) {
		var result pipeline.Result
		switch {
		case state.Changed:
			result.Err = state.Err
			if result.Err == nil {
				result.Data, result.Err = f.parse(ctx, req, state.Contents, holding)
			}
			if result.Err == nil && req.Overrides {
				result.Err = f.checkFolders() // beside the data, so that the flags are still served
			}
			valid = result.Err == nil
		case valid && time.Since(sentAt) >= confirmEvery:
			result.Data = &pipeline.ChangeSet{Intent: pipeline.None, Provenance: unconfirmed}
		default:
			continue
		}
		sentAt = time.Now()
		if err := pipeline.Send(ctx, out, result); err != nil {
			return err
		}
	}
	return ctx.Err()
}
