package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
	"github.com/flagpipe/flagpipe/relay"
)

const serveHelp = `
SDKs point their stream, poll and events URLs at it, and keep their key. On
SIGTERM it fails its readiness, ends its streams over --drain, and exits with 0.

  LD_SDK_KEY=... flagpipe serve --cache flags.cache --overrides overrides.yaml
  LD_SDK_KEY=local flagpipe serve --file flags.yaml
  flagpipe serve --key-dir keys --cache-dir cache --listen :8030 --admin :8032
  LD_ENV_production=... LD_ENV_staging=... flagpipe serve --from-env

With --from-env it takes the Relay Proxy's variables and defaults, so it listens
on every interface. FLAGPIPE_ADMIN, FLAGPIPE_KEY_DIR, FLAGPIPE_CACHE_DIR,
FLAGPIPE_OVERRIDES_DIR, FLAGPIPE_PEERS, FLAGPIPE_MODE, FLAGPIPE_MAX_STREAMS and
FLAGPIPE_DRAIN then stand for flags. A flag wins over its variable.
`

func serve(ctx context.Context, args []string, env environment) error {
	flags, err := parseServeFlags(args, env)
	if err != nil {
		return tellAllButLast(env, err)
	}
	s := &relayProcess{flags: flags, startedAt: time.Now(), logger: flags.logger(env, flags.settings.LogLevel)}
	for _, unused := range flags.settings.Unused {
		s.logger.Warn("setting has no effect", "variable", unused.Variable, "reason", unused.Reason)
	}
	if err := s.addEnvironments(ctx, env); err != nil {
		return err
	}
	defer s.upstream.CloseIdleConnections()
	defer s.closePorts()
	if err := s.openPorts(ctx); err != nil {
		return err
	}
	return s.run(ctx)
}

// tellAllButLast gives each of several mistakes a line of its own, and returns the last.
func tellAllButLast(env environment, err error) error {
	lines := strings.Split(err.Error(), "\n")
	if len(lines) == 1 {
		return err
	}
	for _, line := range lines[:len(lines)-1] {
		env.tell(line)
	}
	return usageError{errors.New(lines[len(lines)-1])}
}

// logger leaves out no kind of line, since serve prints no timeline.
func (f *serveFlags) logger(env environment, level slog.Level) *slog.Logger {
	if f.sources.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(env.stderr, &slog.HandlerOptions{Level: level}))
}

// A relayProcess is all that serve runs.
type relayProcess struct {
	flags     *serveFlags
	startedAt time.Time
	logger    *slog.Logger

	envs      []*servedEnv // sorted by name
	upstream  *http.Transport
	router    relay.Router
	keyChange sync.Mutex
	readiness readiness
	ports     []*port // the SDKs' comes first
}

func (s *relayProcess) addEnvironments(ctx context.Context, env environment) (err error) {
	if s.upstream, err = newUpstreamTransport(s.flags.settings); err != nil {
		return err
	}
	wanted := s.flags.settings.Environments
	if len(wanted) == 0 {
		unnamed := proxyenv.Environment{LogLevel: s.flags.settings.LogLevel}
		if !s.flags.fromEnv { // the Relay Proxy does not read LD_SDK_KEY, so it would send that key nowhere
			unnamed.SDKKey = env.sdkKey
		}
		wanted = append(wanted, unnamed)
	}
	for _, settings := range wanted {
		logger := s.flags.logger(env, settings.LogLevel)
		if settings.Name != "" {
			logger = logger.With("environment", settings.Name)
		}
		e, err := newServedEnv(ctx, s.flags, settings, s.upstream, logger)
		if err != nil {
			return inEnvironment(settings.Name, err)
		}
		if err := s.router.Route(e.relay, e.acceptedKeys()); err != nil {
			return inEnvironment(settings.Name, usageError{err})
		}
		s.envs = append(s.envs, e)
	}
	return nil
}

// named is false for the one environment of LD_SDK_KEY or --key-file.
func (s *relayProcess) named() bool { return s.envs[0].name != "" }

// openPorts comes before the pipelines start, so that a port in use costs no connection upstream,
// and so that peers can ask this replica while it starts.
func (s *relayProcess) openPorts(ctx context.Context) error {
	tlsConfig, err := loadTLS(s.flags.tlsCert, s.flags.tlsKey, s.logger)
	if err != nil {
		return err
	}
	if tlsConfig != nil {
		tlsConfig.MinVersion = s.flags.settings.TLSMinVersion
	}
	sdks := newSDKHandler(s)
	if err := s.openPort("SDKs", s.flags.listen, sdks, tlsConfig); err != nil {
		return fmt.Errorf("%s: %w", s.flags.listenSetting(), err)
	}
	if s.flags.admin == "" && s.flags.metrics == "" {
		return nil
	}
	metrics, err := newRegistry(s.envs, sdks)
	if err != nil {
		return err
	}
	if err := s.openPort("/readyz, /flagz and /metrics", s.flags.admin, adminHandler(ctx, s, metrics), nil); err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	if err := s.openPort("/metrics", s.flags.metrics, metricsOnlyHandler(metrics), nil); err != nil {
		return fmt.Errorf("PROMETHEUS_PORT: %w", err)
	}
	return nil
}

// openPort does nothing if the address is empty.
func (s *relayProcess) openPort(serves, address string, handler http.Handler, tlsConfig *tls.Config) error {
	if address == "" {
		return nil
	}
	p, err := listen(address, handler, tlsConfig, s.logger)
	if err != nil {
		return err
	}
	s.ports = append(s.ports, p)
	s.logger.Info("serving "+serves, "url", p.url())
	return nil
}

func (s *relayProcess) closePorts() {
	for _, p := range s.ports {
		p.close()
	}
}

// run serves until ctx ends and the streams are drained. The pipelines run on
// through the drain, so that the last client to leave has missed nothing.
func (s *relayProcess) run(ctx context.Context) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	for _, e := range s.envs {
		group.Go(func() error { return e.run(running, s.flags.settings.ExitIfNoDataAfter, s.adoptKeys) })
	}
	for _, p := range s.ports {
		group.Go(p.serve)
	}
	group.Go(func() error {
		s.readiness.follow(running, s.envs)
		return nil
	})

	select {
	case <-running.Done():
	case <-ctx.Done():
		s.drain(running)
	}
	s.closePorts()
	stop()
	return group.Wait()
}

func (s *relayProcess) drain(ctx context.Context) {
	if !slices.ContainsFunc(s.envs, (*servedEnv).hasData) {
		return // it has had no client
	}
	streams := 0
	for _, e := range s.envs {
		streams += e.relay.Stats().Streams
	}
	s.logger.Info("draining; a second signal ends it at once", "streams", streams, "over", s.flags.drain)
	s.ports[0].server.SetKeepAlivesEnabled(false) // so that each client's next request may go elsewhere
	var drains sync.WaitGroup
	for _, e := range s.envs {
		drains.Go(func() { e.relay.Drain(ctx, s.flags.drain) })
	}
	drains.Wait()
}

// adoptKeys looks at every environment, since a key that one has given up may be what another waits for.
func (s *relayProcess) adoptKeys() {
	s.keyChange.Lock()
	defer s.keyChange.Unlock()
	for _, e := range s.envs {
		e.adoptKeys(&s.router)
	}
}
