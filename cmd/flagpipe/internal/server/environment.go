package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/peers"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/undo"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
	"github.com/flagpipe/flagpipe/internal/statuspage"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// defaultName is used in file names and in /status for an environment that has no name.
	defaultName = "default"
	// retryRefusedAfter keeps a refused environment's pipeline running, so that a corrected key can take effect.
	retryRefusedAfter = 5 * time.Minute
)

// A servedEnv is one environment: its pipeline, its relay and its clients.
type servedEnv struct {
	// name is empty for the one environment of LD_SDK_KEY or --key-file.
	name           string
	ttl            time.Duration
	overridesPaths []string
	feed           *feed.Feed
	relay          *relay.Handler
	redis          *redisstore.Store // nil if there is none
	clients        census.Census
	changes        undo.Log
	logger         *slog.Logger

	// keys are those in force. They differ from the feed's while the key file has a key
	// of another environment, which would bring that environment's flags to this one's clients.
	keys         atomic.Pointer[[]string]
	keysConflict atomic.Bool
	// dataNeedsKey means that any data shows the key to have worked. Redis, and a cache with a scope, open with any key.
	dataNeedsKey bool
	keyHasWorked atomic.Bool
}

func (s *Server) newEnvironment(ctx context.Context, settings Environment) (*servedEnv, error) {
	shared, upstream := &s.cfg, s.upstream
	logger := cmp.Or(settings.Logger, shared.Logger)
	if settings.Name != "" {
		logger = logger.With("environment", settings.Name)
	}
	sources := shared.sourcesOf(settings)
	sources.Options.Client = &http.Client{Transport: upstream}
	keys, err := sources.Keys(ctx)
	if err != nil {
		return nil, keyError{err}
	}
	e := &servedEnv{name: settings.Name, ttl: settings.TTL, overridesPaths: sources.OverridesPaths(), logger: logger}
	e.dataNeedsKey = s.redis == nil && sources.Options.CacheScope == ""
	e.keys.Store(new(keys.Accepted()))

	cfg, err := sources.ConfigForRotation(e.firstKey, e.acceptedKeys(), logger)
	if err != nil {
		return nil, err
	}
	if len(shared.Peers) > 0 {
		source, err := peers.New(shared.Peers, e.firstKey, e.snapshot, sources.Options.Client)
		if err != nil {
			return nil, usage.Mistake(fmt.Errorf("--peer: %w", err))
		}
		cfg.Backups, cfg.BackupsFirst = []pipeline.Source{source}, true
	}
	if e.name != "" && (!shared.ExitIfRefused || s.running.Load()) {
		cfg.RetryRetiredAfter = retryRefusedAfter
	}
	if e.feed, err = feed.New(cfg, keys); err != nil {
		return nil, err
	}
	e.relay, err = relay.New(e.feed.Composite, relay.Config{
		SDKKeys: e.acceptedKeys(), EventsURL: shared.EventsURL, EventsTransport: upstream,
		MaxStreams: shared.MaxStreams, HeartbeatInterval: shared.HeartbeatInterval, Logger: logger,
	})
	if err != nil {
		return nil, usage.Mistake(err)
	}
	if s.redis != nil {
		prefix, err := shared.prefixOf(e.name, s.envs())
		if err == nil && s.running.Load() { // those of the start were checked together
			err = s.redis.RefuseBigSegments(ctx, []string{prefix})
		}
		if err != nil {
			return nil, err
		}
		e.redis = s.redis.NewStore(prefix, e.feed.Composite, logger)
	}
	return e, nil
}

func (e *servedEnv) snapshot() *store.Snapshot { return e.feed.Composite.Snapshot() }

func (e *servedEnv) bigSegments() []string {
	if e.redis == nil {
		return nil
	}
	return e.redis.BigSegments()
}

func (e *servedEnv) clientReport() statuspage.Clients { return e.clients.Report(e.acceptedKeys()) }

// run runs the pipeline and the relay until ctx ends. It fails if the pipeline gives up before it
// has data, or has none within a positive timeout.
func (e *servedEnv) run(ctx context.Context, timeout time.Duration, keysChanged func()) error {
	group, ctx := errgroup.WithContext(ctx)
	updates := e.feed.Composite.WatchConfirmations(ctx) // before the pipeline runs, so that the cache's data is seen too
	group.Go(func() error {
		followKey := e.keyFollower(keysChanged)
		for u := range updates {
			e.changes.Record(u.Snapshot)
			followKey(u.Status)
		}
		return nil
	})
	group.Go(func() error { return e.relay.Run(ctx) })
	group.Go(func() error {
		if e.feed.Run(ctx, func(bool) { keysChanged() }) != nil {
			return feed.Exhaustion(e.feed.Composite.Status())
		}
		return nil
	})
	if len(e.overridesPaths) > 0 {
		group.Go(func() error {
			e.feed.WarnOfMistakes(ctx)
			return nil
		})
	}
	if e.redis != nil {
		group.Go(func() error {
			e.redis.Run(ctx)
			return nil
		})
	}
	if timeout > 0 {
		group.Go(func() error { return e.requireData(ctx, timeout) })
	}
	return inEnvironment(e.name, group.Wait())
}

func (e *servedEnv) requireData(ctx context.Context, timeout time.Duration) error {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(timeout):
	}
	status := e.feed.Composite.Status()
	if status.Ready {
		return nil
	}
	return fmt.Errorf("no flags within %v, and EXIT_ON_ERROR is set: %w", timeout, cmp.Or(status.LastError, errors.New("the server has not answered")))
}

// refused reports whether every source has been retired with no data, as after a wrong key.
func refused(status flagpipe.Status) bool {
	return !status.Ready && status.Source == "" && status.State != flagpipe.Initializing
}

// inEnvironment adds the environment's name to err, if both are there.
func inEnvironment(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("environment %s: %w", name, err)
}
