package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/baseurl"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// sourceFlags say where the data comes from. Every command that runs a pipeline takes them all.
type sourceFlags struct {
	options   flagpipe.Options
	baseURL   string
	keyFile   string
	overrides string
	files     []string
	verbose   bool
	set       *flag.FlagSet
	// streamOnly keeps the key from every host but the stream's.
	streamOnly bool
}

func addSourceFlags(set *flag.FlagSet) *sourceFlags {
	const urlHint, fileHint = "write it as https://host[:port][/path]", "name a file"
	f := &sourceFlags{set: set}
	o := &f.options
	// An empty URL would send the key to the default hosts.
	nonEmptyVar(set, &f.baseURL, "base-url", urlHint, "the server's `URL`, for streaming and polling (default: LaunchDarkly's hosts)")
	nonEmptyVar(set, &o.StreamURL, "stream-url", urlHint, "the `URL` to stream from, if it differs")
	nonEmptyVar(set, &o.PollURL, "poll-url", urlHint, "the `URL` to poll, if it differs")
	set.StringVar((*string)(&o.Mode), "mode", "default", "the `MODE`: default, streaming, polling, or fdv1 for a Relay Proxy without FDv2")
	set.StringVar((*string)(&o.FDv1), "fdv1", "poll", "the `SOURCE` to run during a fallback: poll, stream or none")
	durationVar(set, &o.PollInterval, "poll-interval", 0, "the `time` between polls (default: 30s)")
	durationVar(set, &o.IdleTimeout, "idle-timeout", 0, "the `time` for which a stream may be silent (default: 5m)")
	set.StringVar(&o.CachePath, "cache", "", "keep the last known flags in this `file`, and start from it")
	set.StringVar(&o.CacheScope, "cache-scope", "", "tie the cache to this `name`, such as production, so that it outlives the key")
	nonEmptyVar(set, &f.overrides, "overrides", fileHint, "lay this flag `file` over the data, and follow its changes (it need not exist)")
	nonEmptyVar(set, &f.keyFile, "key-file", fileHint, "take the SDK key from the first line of this `file`, and follow its changes")
	set.Func("file", "read this flag `file` instead of a server (repeatable)", func(path string) error {
		f.files = append(f.files, path)
		return nil
	})
	set.BoolVar(&f.verbose, "verbose", false, "log every step to standard error")
	return f
}

// urls returns where to stream and to poll. Empty means LaunchDarkly's host.
// Naming one server and forgetting the other does not send the key there.
func (f *sourceFlags) urls() (stream, poll string) {
	return baseurl.Pair(cmp.Or(f.options.StreamURL, f.baseURL), cmp.Or(f.options.PollURL, f.baseURL))
}

// open returns the pipeline that the flags describe, not yet running.
func (f *sourceFlags) open(ctx context.Context, env environment, logger *slog.Logger) (*feed, error) {
	cfg, keys, err := f.config(ctx, env, logger)
	if err != nil {
		return nil, err
	}
	return newFeed(cfg, keys)
}

func (f *sourceFlags) config(ctx context.Context, env environment, logger *slog.Logger) (cfg flagpipe.Config, keys *keyring, err error) {
	if keys, err = f.keys(ctx, env.sdkKey); err != nil {
		return cfg, nil, err
	}
	cfg, err = f.configWithKey(keys.upstream, logger)
	return cfg, keys, err
}

// keys returns those of the key file if there is one, and otherwise the given key.
func (f *sourceFlags) keys(ctx context.Context, otherwise string) (*keyring, error) {
	if f.keyFile == "" {
		return fixedKey(otherwise), nil
	}
	keys, err := openKeyFile(ctx, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--key-file: %w", err)
	}
	return keys, nil
}

func (f *sourceFlags) configWithKey(key func() string, logger *slog.Logger) (cfg flagpipe.Config, err error) {
	if len(f.files) > 0 {
		cfg, err = f.fileConfig()
	} else {
		cfg, err = f.serverConfig(key, logger)
	}
	if err != nil {
		return cfg, usageError{err}
	}
	return f.complete(cfg, logger)
}

// complete adds what does not depend on where the data comes from.
func (f *sourceFlags) complete(cfg flagpipe.Config, logger *slog.Logger) (_ flagpipe.Config, err error) {
	cfg.Logger = logger
	if f.overrides != "" {
		cfg.Overrides, err = overridesIn(f.overrides)
	}
	return cfg, err
}

func (f *sourceFlags) fileConfig() (cfg flagpipe.Config, err error) {
	f.set.Visit(func(given *flag.Flag) {
		switch given.Name {
		case "base-url", "stream-url", "poll-url", "mode", "fdv1", "poll-interval", "idle-timeout", "cache", "cache-scope", "cache-dir", "peer":
			err = fmt.Errorf("--file reads no server, so leave out --%s", given.Name)
		}
	})
	if err != nil {
		return cfg, err
	}
	source, err := file.New(file.Config{Paths: f.files})
	return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, err
}

func (f *sourceFlags) serverConfig(key func() string, logger *slog.Logger) (flagpipe.Config, error) {
	if key() == "" {
		return flagpipe.Config{}, errors.New("set LD_SDK_KEY to a server-side SDK key, or give --key-file or --file")
	}
	o := f.options
	o.SDKKeyFunc, o.Logger = key, logger
	o.StreamURL, o.PollURL = f.urls()
	if !f.streamOnly {
		return flagpipe.LaunchDarkly(o)
	}
	o.Mode, o.FDv1 = flagpipe.ModeStreaming, flagpipe.FDv1Stream
	cfg, err := flagpipe.LaunchDarkly(o)
	// The FDv1 stream takes polling's place as the second synchronizer. It also covers a server without FDv2.
	cfg.Synchronizers = append(cfg.Synchronizers, cfg.FDv1...)
	return cfg, err
}
