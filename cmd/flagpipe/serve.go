package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/server"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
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
	cfg := flags.config(env)
	for _, unused := range flags.settings.Unused {
		cfg.Logger.Warn("setting has no effect", "variable", unused.Variable, "reason", unused.Reason)
	}
	if err := cmp.Or(flags.checkKey(), flags.sources.checkFiles()); err != nil {
		return err
	}
	s, err := server.New(ctx, cfg)
	if err != nil {
		return err
	}
	return s.Run(ctx)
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
	return usage.Mistake(errors.New(lines[len(lines)-1]))
}

// config adds to the server's flags what only the variables can set.
func (f *serveFlags) config(env environment) server.Config {
	cfg, settings := f.Config, f.settings
	cfg.Sources, cfg.EventsURL = f.sources.Sources, f.events()
	cfg.ProxyURL, cfg.CACertFiles, cfg.TLSMinVersion = settings.ProxyURL, settings.CACertFiles, settings.TLSMinVersion
	cfg.MaxStreamTime, cfg.HeartbeatInterval = settings.MaxStreamTime, settings.HeartbeatInterval
	cfg.MaxEventBytes, cfg.DisconnectedAfter = settings.MaxEventBytes, settings.DisconnectedAfter
	cfg.ExitIfRefused, cfg.ExitIfNoDataAfter = settings.ExitIfRefused, settings.ExitIfNoDataAfter
	cfg.Version, cfg.Logger = buildVersion(), f.logger(env, settings.LogLevel)
	environmentOf := func(e proxyenv.Environment) server.Environment {
		return server.Environment{Name: e.Name, SDKKey: e.SDKKey, KeyFile: f.keyFiles[e.Name], TTL: e.TTL, Logger: f.logger(env, e.LogLevel)}
	}
	for _, e := range settings.Environments {
		cfg.Environments = append(cfg.Environments, environmentOf(e))
	}
	cfg.NewEnvironment = func(name string) (server.Environment, error) {
		if f.given(flagsOfOneEnvironment...) {
			return server.Environment{}, errOneEnvironment
		}
		e, err := proxyenv.ReadEnvironment(f.variables, name, settings.LogLevel)
		return environmentOf(e), err
	}
	if len(cfg.Environments) == 0 {
		cfg.Environments = []server.Environment{{SDKKey: f.sources.SDKKey}}
	}
	return cfg
}

// logger leaves out no kind of line, since serve prints no timeline.
func (f *serveFlags) logger(env environment, level slog.Level) *slog.Logger {
	if f.sources.verbose {
		level = slog.LevelDebug
	}
	if f.settings.LogJSON {
		return slog.New(slog.NewJSONHandler(env.stderr, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(env.stderr, &slog.HandlerOptions{Level: level}))
}
