// Package server is the relay that flagpipe serve runs: its environments, its ports and its pages.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
	"github.com/flagpipe/flagpipe/relay"
)

// A Server serves the flags of one or more environments to SDKs.
type Server struct {
	cfg       Config
	startedAt time.Time

	roster            atomic.Pointer[roster]
	redis             *redisstore.Client // nil if there is none
	metrics           *metrics
	upstream          *http.Transport
	router            relay.Router
	keyChange         sync.Mutex
	readiness         readiness
	overrides         *overridesFolder
	running, stopping atomic.Bool
	ports             []*port // the SDKs' comes first, and any admin port second
}

// New reads the keys and opens the ports. [Server.Run] must follow, since it closes them.
func New(ctx context.Context, cfg Config) (*Server, error) {
	if len(cfg.Environments) == 0 || cfg.Listen == "" || cfg.Logger == nil {
		return nil, errors.New("a server needs an environment, an address and a logger")
	}
	upstream, err := newUpstreamTransport(cfg.ProxyURL, cfg.CACertFiles)
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, startedAt: time.Now(), upstream: upstream, overrides: &overridesFolder{path: cfg.OverridesDir, logger: cfg.Logger}}
	s.roster.Store(&roster{byRelay: map[*relay.Handler]*servedEnv{}, failed: map[string]error{}})
	if err := s.open(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) open(ctx context.Context) (err error) {
	if s.cfg.Admin != "" || s.cfg.Metrics != "" {
		if s.metrics, err = newMetrics(); err != nil {
			return err
		}
	}
	if s.redis, err = s.cfg.openRedis(ctx); err != nil {
		return err
	}
	if err := s.addFirst(ctx); err != nil {
		return err
	}
	return s.openPorts()
}

func (s *Server) close() {
	s.closePorts()
	s.upstream.CloseIdleConnections()
	if s.redis != nil {
		_ = s.redis.Close() // nothing is left to write
	}
}

// URL returns the base URL for SDKs.
func (s *Server) URL() string { return s.ports[0].url() }

// AdminURL returns the base URL of the admin port, or "" if there is none.
func (s *Server) AdminURL() string {
	if s.cfg.Admin == "" {
		return ""
	}
	return s.ports[1].url()
}

// named is false for the one environment of LD_SDK_KEY or --key-file.
func (s *Server) named() bool { return s.cfg.Environments[0].Name != "" }

// openPorts comes before the pipelines start, so that a port in use costs no connection upstream,
// and so that peers can ask this replica while it starts.
func (s *Server) openPorts() error {
	tlsConfig, err := loadTLS(s.cfg.TLSCert, s.cfg.TLSKey, s.cfg.Logger)
	if err != nil {
		return err
	}
	if tlsConfig != nil {
		tlsConfig.MinVersion = s.cfg.TLSMinVersion
	}
	sdks := newSDKHandler(s)
	if err := s.openPort("SDKs", s.cfg.Listen, sdks, tlsConfig); err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(s.cfg.ListenSetting, "--listen"), err)
	}
	if s.metrics == nil {
		return nil
	}
	metrics := s.metrics.registry
	metrics.MustRegister(relayCollector{s, sdks})
	if err := s.openPort("/readyz, /flagz and /metrics", s.cfg.Admin, s.adminHandler(metrics), nil); err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	if err := s.openPort("/metrics", s.cfg.Metrics, metricsOnlyHandler(metrics), nil); err != nil {
		return fmt.Errorf("PROMETHEUS_PORT: %w", err)
	}
	return nil
}

// openPort does nothing if the address is empty.
func (s *Server) openPort(serves, address string, handler http.Handler, tlsConfig *tls.Config) error {
	if address == "" {
		return nil
	}
	p, err := listen(address, handler, tlsConfig, s.cfg.Logger)
	if err != nil {
		return err
	}
	s.ports = append(s.ports, p)
	s.cfg.Logger.Info("serving "+serves, "url", p.url())
	return nil
}

func (s *Server) closePorts() {
	for _, p := range s.ports {
		p.close()
	}
}

// Run serves until ctx ends and the streams are drained. The pipelines run on
// through the drain, so that the last client to leave has missed nothing.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	s.running.Store(true)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	for _, e := range s.envs() {
		group.Go(func() error { return e.run(running, s.cfg.ExitIfNoDataAfter, s.adoptKeys) })
	}
	for _, p := range s.ports {
		group.Go(p.serve)
	}
	group.Go(func() error {
		s.readiness.follow(running, s.envs())
		return nil
	})
	group.Go(func() error {
		s.followKeyDir(running, func(e *servedEnv) {
			group.Go(func() error { return e.run(running, 0, s.adoptKeys) })
		})
		return nil
	})
	group.Go(func() error {
		s.overrides.follow(running, s.envs)
		return nil
	})

	select {
	case <-running.Done():
	case <-ctx.Done():
		s.stopping.Store(true)
		s.drain(running)
	}
	s.closePorts()
	stop()
	return group.Wait()
}

func (s *Server) drain(ctx context.Context) {
	if !slices.ContainsFunc(s.envs(), (*servedEnv).hasData) {
		return // it has had no client
	}
	streams := 0
	for _, e := range s.envs() {
		streams += e.relay.Stats().Streams
	}
	s.cfg.Logger.Info("draining; a second signal ends it at once", "streams", streams, "over", s.cfg.Drain)
	s.ports[0].server.SetKeepAlivesEnabled(false) // so that each client's next request may go elsewhere
	var drains sync.WaitGroup
	for _, e := range s.envs() {
		drains.Go(func() { e.relay.Drain(ctx, s.cfg.Drain) })
	}
	drains.Wait()
}
