package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/relay"
)

const serveHelp = `
SDKs point their stream, poll and events URLs at it, and keep their key. On
SIGTERM it fails its readiness, ends its streams over --drain, and exits with 0.

  LD_SDK_KEY=... flagpipe serve --cache flags.cache --overrides overrides.yaml
  flagpipe serve --key-file sdk.keys --listen :8030 --admin :8031
  LD_SDK_KEY=local flagpipe serve --file flags.yaml
`

func serve(ctx context.Context, args []string, env environment) error {
	flags, err := parseServeFlags(args, env)
	if err != nil {
		return err
	}
	logger := flags.logger(env)
	f, err := flags.sources.open(ctx, env, logger)
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	case f.keys.upstream() == "":
		return usageError{errors.New("clients need a key with --file too: set LD_SDK_KEY to any text, or give --key-file")}
	}
	handler, err := relay.New(f.composite, relay.Config{
		SDKKeys: f.keys.accepted(), EventsURL: flags.events(), EventsTransport: newEventsTransport(),
		MaxStreams: flags.maxStreams, Logger: logger,
	})
	if err != nil {
		return usageError{err}
	}

	s := &relayProcess{feed: f, relay: handler, logger: logger}
	defer s.closePorts()
	if err := s.openPorts(ctx, flags); err != nil {
		return err
	}
	return s.run(ctx, flags)
}

// A relayProcess is all that serve runs.
type relayProcess struct {
	feed   *feed
	relay  *relay.Handler
	ports  []*port // the SDKs' comes first
	logger *slog.Logger
}

// openPorts comes before the pipeline starts, so that a port in use costs no connection upstream.
func (s *relayProcess) openPorts(ctx context.Context, flags *serveFlags) error {
	tlsConfig, err := loadTLS(flags.tlsCert, flags.tlsKey, s.logger)
	if err != nil {
		return err
	}
	sdks, err := listen(flags.listen, s.relay, tlsConfig, s.logger)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	s.ports = append(s.ports, sdks)
	s.logger.Info("serving SDKs", "url", sdks.url())
	if flags.admin == "" {
		return nil
	}

	handler, err := adminHandler(ctx, s.feed, s.relay)
	if err != nil {
		return err
	}
	admin, err := listen(flags.admin, handler, nil, s.logger)
	if err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	s.ports = append(s.ports, admin)
	s.logger.Info("serving /readyz, /flagz and /metrics", "url", admin.url())
	return nil
}

func (s *relayProcess) closePorts() {
	for _, p := range s.ports {
		p.close()
	}
}

// run serves until ctx ends and the streams are drained. The pipeline runs on
// through the drain, so that the last client to leave has missed nothing.
func (s *relayProcess) run(ctx context.Context, flags *serveFlags) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	group.Go(func() error {
		if flags.sources.overrides != "" {
			s.awaitOverrides(running)
		}
		return s.relay.Run(running)
	})
	group.Go(func() error {
		if s.feed.run(running, s.adoptKeys) != nil {
			return exhaustion(s.feed.composite.Status())
		}
		return nil
	})
	for _, p := range s.ports {
		group.Go(p.serve)
	}

	select {
	case <-running.Done():
	case <-ctx.Done():
		if stats := s.relay.Stats(); stats.Ready { // or else it has had no client
			s.logger.Info("draining; a second signal ends it at once", "streams", stats.Streams, "over", flags.drain)
			s.ports[0].server.SetKeepAlivesEnabled(false) // so that each client's next request may go elsewhere
			s.relay.Drain(running, flags.drain)
		}
	}
	s.closePorts()
	stop()
	return group.Wait()
}

// awaitOverrides returns once the file has been read, or has failed. The pipeline
// may be Ready sooner, and a restart must not lift an override even for a moment.
func (s *relayProcess) awaitOverrides(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for u := range s.feed.composite.Watch(ctx) {
		if overrides := u.Status.Overrides; overrides.Loaded || overrides.LastError != nil {
			return
		}
	}
}

func (s *relayProcess) adoptKeys() {
	if err := s.relay.SetSDKKeys(s.feed.keys.accepted()); err != nil {
		s.logger.Warn("key file not used; the last keys stay", "error", err)
	}
}
