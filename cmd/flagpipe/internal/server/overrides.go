package server

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/internal/statuspage"
)

const (
	listFolderEvery = time.Second
	maxNamedFiles   = 20
)

// An overridesFolder looks for files in --overrides-dir that no environment reads,
// since whoever put one there takes it to be in force.
type overridesFolder struct {
	path   string
	logger *slog.Logger

	fault atomic.Pointer[statuspage.Folder] // nil if the folder can be listed, and every file in it is read

	// Only follow touches these.
	ignored  []string
	logLimit loglimit.Limiter
}

// follow returns when ctx ends, or at once if there is no folder.
func (f *overridesFolder) follow(ctx context.Context, envs func() []*servedEnv) {
	for f.path != "" {
		f.look(envs())
		select {
		case <-ctx.Done():
			return
		case <-time.After(listFolderEvery):
		}
	}
}

// look skips hidden entries, which a mounted ConfigMap and editors have, and a volume's lost+found.
func (f *overridesFolder) look(envs []*servedEnv) {
	read := map[string]bool{}
	for _, e := range envs {
		for _, path := range e.overridesPaths {
			read[filepath.Clean(path)] = true
		}
	}
	entries, err := os.ReadDir(f.path)
	if err != nil {
		if before := f.fault.Swap(&statuspage.Folder{Ignored: []string{}, Error: err.Error()}); before == nil || before.Error == "" {
			f.logLimit.Log(f.logger, slog.LevelWarn, "overrides folder not read", slog.Any("error", err))
		}
		return
	}
	var ignored []string // sorted, as the entries are
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || name == "lost+found" || read[filepath.Join(f.path, name)] {
			continue
		}
		ignored = append(ignored, name)
		if _, told := slices.BinarySearch(f.ignored, name); !told {
			f.logLimit.Log(f.logger, slog.LevelWarn, "overrides file ignored: name it after an environment, with .yaml, .yml or .json", slog.String("file", name))
		}
	}
	f.ignored = ignored
	if len(ignored) == 0 {
		f.fault.Store(nil)
	} else {
		f.fault.Store(&statuspage.Folder{Count: len(ignored), Ignored: ignored[:min(len(ignored), maxNamedFiles)]})
	}
}
