package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/keyfile"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
)

// A signal is an error here, or a script would go on with no output.
var errStopped = errors.New("stopped before any live data came")

// loadFlags are for the commands that read the data once: dump and eval.
type loadFlags struct {
	*sourceFlags
	timeout time.Duration
	offline bool
}

func addLoadFlags(set *flag.FlagSet, env environment) *loadFlags {
	l := &loadFlags{sourceFlags: addSourceFlags(set, env)}
	l.ReadFilesOnce = true
	durationVar(set, &l.timeout, "timeout", 10*time.Second, "the `time` to wait for live data")
	set.BoolVar(&l.offline, "offline", false, "read the file of --cache, with no key and no server")
	return l
}

// load returns the data, with any overrides laid over it.
func (l *loadFlags) load(ctx context.Context, env environment) (*store.Snapshot, error) {
	switch {
	case l.timeout <= 0:
		return nil, usage.Mistake(errors.New("--timeout must be positive"))
	case l.offline && (l.Options.CachePath == "" || len(l.Files) > 0):
		return nil, usage.Mistake(errors.New("--offline reads a cache, so give --cache and no --file"))
	}
	if err := l.checkFiles(); err != nil {
		return nil, err
	}
	logger := newLogger(env.stderr, l.verbose)
	f, err := l.open(ctx, env, logger)
	if ctx.Err() != nil {
		return nil, errStopped
	}
	if err != nil {
		return nil, err
	}
	data, err := l.await(ctx, f, env)
	if err != nil {
		return nil, err
	}
	if l.Overrides != "" {
		if data, err = l.tryOverrides(ctx, data, env, logger); err != nil {
			return nil, err
		}
	}
	for _, warning := range feed.LikelyMistakes(data) {
		env.tell(warning)
	}
	return data, nil
}

// tryOverrides puts the file in place of a relay's overrides, as installing it there would.
func (l *loadFlags) tryOverrides(ctx context.Context, data *store.Snapshot, env environment, logger *slog.Logger) (*store.Snapshot, error) {
	tried, err := l.TryOverrides(ctx, data.WithRelayOverrides(new(store.Snapshot)), logger)
	if err != nil {
		return nil, err
	}
	for _, c := range tried.Overrides().Diff(data.Overrides()) {
		if c.Deleted {
			env.tell(fmt.Sprintf("the relay overrides the %s %.80q, and this file does not: that is lifted unless another file has it", c.Kind, c.Key))
		}
	}
	return tried, nil
}

// open returns a pipeline that has no overrides.
func (l *loadFlags) open(ctx context.Context, env environment, logger *slog.Logger) (*feed.Feed, error) {
	if l.offline {
		return l.openCache(env, logger)
	}
	sources := l.Sources
	sources.Overrides = ""
	return sources.Open(ctx, logger)
}

func (l *loadFlags) openCache(env environment, logger *slog.Logger) (*feed.Feed, error) {
	set, err := cache.ReadAnyScope(l.Options.CachePath)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.Options.CachePath, err)
	}
	env.tell(cachedNote(set.Provenance.ConfirmedAt))
	source := pipeline.NewSource("cache", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		return pipeline.Send(ctx, out, pipeline.Result{Data: &set})
	})
	return feed.New(flagpipe.Config{Initializers: []pipeline.Source{source}, Logger: logger}, new(keyfile.Keys))
}

// await returns live data or, if the server is out of reach, the best that there is.
func (l *loadFlags) await(ctx context.Context, f *feed.Feed, env environment) (*store.Snapshot, error) {
	waiting, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	var last flagpipe.Update
	err := f.Follow(waiting, func(u flagpipe.Update) error {
		last = u
		if u.Status.State == flagpipe.Valid || u.Status.Ready && u.Status.Counts.ChangeSets > 0 && u.Status.State == flagpipe.Interrupted {
			return feed.ErrDone
		}
		return refusal(u.Status)
	})
	switch status := last.Status; {
	case err != nil:
		return nil, err
	case status.State == flagpipe.Valid:
	case ctx.Err() != nil:
		return nil, errStopped
	case keyRefused(status) != nil:
		return nil, keyRefused(status)
	case !status.Ready:
		return nil, timedOut(l.timeout, status.LastError)
	case status.Counts.ChangeSets > 0: // from a relay that is cut off
		env.tell(fmt.Sprint("printing data that may be stale: ", status.LastError))
	default:
		env.tell(fmt.Sprintf("%s: %v", cachedNote(status.ConfirmedAt), timedOut(l.timeout, status.LastError)))
	}
	return last.Snapshot, nil
}

// refusal returns the cause if the server has refused every source. With cached
// data the pipeline would go on trying, but a script must hear of it.
func refusal(status flagpipe.Status) error {
	if err := feed.Exhaustion(status); err != nil {
		return err
	}
	if status.State == flagpipe.Interrupted && status.Source == "" && pipeline.IsTerminal(status.LastError) {
		return status.LastError
	}
	return nil
}

// keyRefused returns any source's 401: the others may merely have been slow to give theirs.
func keyRefused(status flagpipe.Status) error {
	for _, source := range status.Sources {
		if answer, ok := errors.AsType[*transport.StatusError](source.LastError); ok && answer.Code == http.StatusUnauthorized {
			return source.LastError
		}
	}
	return nil
}

func cachedNote(confirmedAt time.Time) string {
	return "printing cached data, last confirmed at " + confirmedAt.UTC().Format(time.RFC3339)
}

func timedOut(timeout time.Duration, lastErr error) error {
	if lastErr == nil {
		return fmt.Errorf("no live data within %v", timeout)
	}
	return fmt.Errorf("no live data within %v: %w", timeout, lastErr)
}
