package feed

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

const maxWarnings = 20

// TryOverrides lays the file of Overrides over data, and fails if a pipeline would refuse any of it.
// It runs no pipeline, which would keep the set beside its cache for whoever else uses that.
func (s Sources) TryOverrides(ctx context.Context, data *store.Snapshot, logger *slog.Logger) (*store.Snapshot, error) {
	source, err := s.overridesSource()
	if source == nil {
		return data, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	results := make(chan pipeline.Result)
	go func() {
		defer close(results)
		_ = source.Run(ctx, pipeline.Request{Overrides: true, Logger: logger}, results) // it ends only with ctx
	}()
	first, ok := <-results
	if !ok || first.Err != nil {
		return nil, fmt.Errorf("overrides: %w", cmp.Or(first.Err, ctx.Err()))
	}
	var checked overlay.Overlay
	checked.Update((&store.Snapshot{}).Apply(*first.Data), data.WithoutOverrides())
	return data.WithOverrides(checked.Accepted), checked.Refusal
}

// OverridesPaths returns the files that together hold the overrides.
func (s Sources) OverridesPaths() []string {
	switch {
	case s.Overrides != "":
		return []string{s.Overrides}
	case s.OverridesStem != "":
		return []string{s.OverridesStem + ".yaml", s.OverridesStem + ".yml", s.OverridesStem + ".json"}
	}
	return nil
}

// overridesSource returns nil if there are no overrides.
func (s Sources) overridesSource() (source pipeline.Source, err error) {
	if paths := s.OverridesPaths(); len(paths) > 0 {
		source, err = file.New(file.Config{Name: "overrides", Paths: paths, Optional: true})
	}
	return source, err
}

// LikelyMistakes warns of each override that stands for no item of the server's.
// That is no error, since an override may add a flag.
func LikelyMistakes(data *store.Snapshot) (warnings []string) {
	for _, id := range overlay.Added(data) {
		warnings = append(warnings, fmt.Sprintf("the override of %.80q adds a %s, since there is none with that key", id.Key, id.Kind))
	}
	return warnings
}

// WarnOfMistakes logs each of [LikelyMistakes] when it appears, until the pipeline ends.
func (f *Feed) WarnOfMistakes(ctx context.Context) {
	var checked *store.Snapshot
	var told []string
	for u := range f.Composite.Watch(ctx) {
		if !u.Status.Ready || u.Snapshot.Overrides() == checked {
			continue
		}
		warnings := LikelyMistakes(u.Snapshot)
		warnings = warnings[:min(len(warnings), maxWarnings)]
		for _, warning := range warnings {
			if !slices.Contains(told, warning) {
				f.logger.Warn("an override may be a mistake", "reason", warning)
			}
		}
		checked, told = u.Snapshot.Overrides(), warnings
	}
}
