package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
	"github.com/flagpipe/flagpipe/internal/peers"
	"github.com/flagpipe/flagpipe/internal/statuspage"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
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
	name    string
	ttl     time.Duration
	feed    *feed
	relay   *relay.Handler
	clients census.Census
	logger  *slog.Logger

	// keys are those in force. They differ from the feed's while the key file has a key
	// of another environment, which would bring that environment's flags to this one's clients.
	keys         atomic.Pointer[[]string]
	keysConflict atomic.Bool
}

func newServedEnv(ctx context.Context, flags *serveFlags, settings proxyenv.Environment, upstream *http.Transport, logger *slog.Logger) (*servedEnv, error) {
	e := &servedEnv{name: settings.Name, ttl: settings.TTL, logger: logger}
	sources := flags.sourcesOf(settings.Name)
	sources.options.Client = &http.Client{Transport: upstream}
	keys, err := sources.keys(ctx, settings.SDKKey)
	switch {
	case err != nil:
		return nil, err
	case keys.upstream() == "" && flags.fromEnv:
		return nil, usageError{errors.New("there is no environment: set LD_ENV_name to a server-side SDK key, or FLAGPIPE_KEY_DIR to a folder of key files")}
	case keys.upstream() == "" && len(sources.files) > 0:
		return nil, usageError{errors.New("clients need a key with --file too: set LD_SDK_KEY to any text, or give --key-file")}
	}
	e.keys.Store(new(keys.accepted()))

	cfg, err := sources.configForRotation(e.firstKey, e.acceptedKeys(), logger)
	if err != nil {
		return nil, err
	}
	if len(flags.peers) > 0 {
		source, err := peers.New(flags.peers, e.firstKey, sources.options.Client)
		if err != nil {
			return nil, usageError{fmt.Errorf("--peer: %w", err)}
		}
		cfg.Backups, cfg.BackupsFirst = []pipeline.Source{source}, true
	}
	if e.name != "" && !flags.settings.ExitIfRefused {
		cfg.RetryRetiredAfter = retryRefusedAfter
	}
	if e.feed, err = newFeed(cfg, keys); err != nil {
		return nil, err
	}
	e.relay, err = relay.New(e.feed.composite, relay.Config{
		SDKKeys: e.acceptedKeys(), EventsURL: flags.events(), EventsTransport: upstream,
		MaxStreams: flags.maxStreams, HeartbeatInterval: flags.settings.HeartbeatInterval, Logger: logger,
	})
	if err != nil {
		return nil, usageError{err}
	}
	return e, nil
}

// sourcesOf returns the source flags with one environment's files filled in.
func (f *serveFlags) sourcesOf(name string) *sourceFlags {
	sources := *f.sources
	inFolder := func(dir, extension string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, url.PathEscape(cmp.Or(name, defaultName))+extension)
	}
	sources.keyFile = cmp.Or(sources.keyFile, f.keyFiles[name])
	sources.overrides = cmp.Or(sources.overrides, inFolder(f.overridesDir, ".yaml"))
	sources.options.CachePath = cmp.Or(sources.options.CachePath, inFolder(f.cacheDir, ".cache"))
	return &sources
}

func (e *servedEnv) acceptedKeys() []string { return *e.keys.Load() }

func (e *servedEnv) firstKey() string {
	if keys := e.acceptedKeys(); len(keys) > 0 {
		return keys[0]
	}
	return ""
}

// adoptKeys puts the key file's keys in force, if the router takes them. Calls must not overlap.
func (e *servedEnv) adoptKeys(router *relay.Router) {
	keys, before := e.feed.keys.accepted(), e.acceptedKeys()
	if slices.Equal(keys, before) {
		e.keysConflict.Store(false)
		return
	}
	if err := router.Route(e.relay, keys); err != nil {
		if !e.keysConflict.Swap(true) {
			e.logger.Warn("key file not used; the last keys stay", "error", err)
		}
		return
	}
	e.keys.Store(&keys)
	e.keysConflict.Store(false)
	if keys[0] != before[0] {
		e.feed.tryNewKey()
	}
}

func (e *servedEnv) keyFileFault() error {
	if e.keysConflict.Load() {
		return errors.New("it has a key that belongs to another environment")
	}
	return e.feed.keys.fault()
}

func (e *servedEnv) clientReport() statuspage.Clients { return e.clients.Report(e.acceptedKeys()) }

// run runs the pipeline and the relay until ctx ends. It fails if the pipeline gives up before it
// has data, or has none within a positive timeout.
func (e *servedEnv) run(ctx context.Context, timeout time.Duration, keysChanged func()) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if e.feed.hasOverrides {
			e.awaitOverrides(ctx)
		}
		return e.relay.Run(ctx)
	})
	group.Go(func() error {
		if e.feed.run(ctx, func(bool) { keysChanged() }) != nil {
			return exhaustion(e.feed.composite.Status())
		}
		return nil
	})
	if e.feed.hasOverrides {
		group.Go(func() error {
			warnOfMistakes(ctx, e.feed.composite, e.logger)
			return nil
		})
	}
	if timeout > 0 {
		group.Go(func() error { return e.requireData(ctx, timeout) })
	}
	return inEnvironment(e.name, group.Wait())
}

// awaitOverrides returns once the file has been read, or has failed. The pipeline
// may be Ready sooner, and a restart must not lift an override even for a moment.
func (e *servedEnv) awaitOverrides(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for u := range e.feed.composite.Watch(ctx) {
		if overrides := u.Status.Overrides; overrides.Loaded || overrides.LastError != nil {
			return
		}
	}
}

func (e *servedEnv) requireData(ctx context.Context, timeout time.Duration) error {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(timeout):
	}
	status := e.feed.composite.Status()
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
