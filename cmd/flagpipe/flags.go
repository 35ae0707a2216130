package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/baseurl"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// parse reports a mistake in one line, where package flag would print every flag.
func parse(set *flag.FlagSet, args []string, env environment) error {
	set.SetOutput(io.Discard)
	switch err := set.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, _ = fmt.Fprintf(env.stdout, "Usage: flagpipe %s [flags]\n", set.Name())
		set.SetOutput(env.stdout)
		set.PrintDefaults()
		return err
	case err != nil && strings.HasPrefix(err.Error(), "invalid value"): // only a duration can be
		return usageError{fmt.Errorf("%w (a time needs its unit, as in 5s)", err)}
	case err != nil:
		return usageError{fmt.Errorf("%w (see flagpipe %s --help)", err, set.Name())}
	case set.NArg() > 0: // not quoted, since it may be the key
		return usageError{fmt.Errorf("%s takes only options that start with -- (see flagpipe %[1]s --help)", set.Name())}
	default:
		return nil
	}
}

// sourceFlags are the flags that watch and dump share.
type sourceFlags struct {
	options flagpipe.Options
	baseURL string
	files   []string
	verbose bool
	set     *flag.FlagSet
}

func addSourceFlags(set *flag.FlagSet) *sourceFlags {
	f := &sourceFlags{set: set}
	o := &f.options
	set.StringVar(&f.baseURL, "base-url", "", "the server's `URL`, for streaming and polling (default: LaunchDarkly's hosts)")
	set.StringVar(&o.StreamURL, "stream-url", "", "the `URL` to stream from, if it differs")
	set.StringVar(&o.PollURL, "poll-url", "", "the `URL` to poll, if it differs")
	set.StringVar((*string)(&o.Mode), "mode", "default", "the `MODE`: default, streaming, polling, or fdv1 for a Relay Proxy without FDv2")
	set.StringVar((*string)(&o.FDv1), "fdv1", "poll", "the `SOURCE` to run during a fallback: poll, stream or none")
	set.DurationVar(&o.PollInterval, "poll-interval", 0, "the wait between polls (default 30s)")
	set.DurationVar(&o.IdleTimeout, "idle-timeout", 0, "how long a stream may be silent (default 5m)")
	set.StringVar(&o.CachePath, "cache", "", "keep the last known flags in this `file`, and start from it")
	set.Func("file", "read this flag `file` instead of a server (repeatable; needs no key)", func(path string) error {
		f.files = append(f.files, path)
		return nil
	})
	set.BoolVar(&f.verbose, "verbose", false, "log every step to standard error")
	return f
}

func (f *sourceFlags) config(env environment) (cfg flagpipe.Config, err error) {
	if len(f.files) > 0 {
		cfg, err = f.fileConfig()
	} else {
		cfg, err = f.serverConfig(env.sdkKey)
	}
	if err != nil {
		return cfg, usageError{err}
	}
	cfg.Logger = newLogger(env.stderr, f.verbose)
	return cfg, nil
}

func (f *sourceFlags) fileConfig() (cfg flagpipe.Config, err error) {
	f.set.Visit(func(given *flag.Flag) {
		switch given.Name {
		case "base-url", "stream-url", "poll-url", "mode", "fdv1", "poll-interval", "idle-timeout", "cache":
			err = fmt.Errorf("--file reads no server, so leave out --%s", given.Name)
		}
	})
	if err != nil {
		return cfg, err
	}
	source, err := file.New(file.Config{Paths: f.files})
	return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, err
}

func (f *sourceFlags) serverConfig(sdkKey string) (cfg flagpipe.Config, err error) {
	if strings.TrimSpace(sdkKey) == "" {
		return cfg, errors.New("set LD_SDK_KEY to a server-side SDK key, or give --file")
	}
	// An unset shell variable must not send the key to the default hosts.
	f.set.Visit(func(given *flag.Flag) {
		if strings.HasSuffix(given.Name, "-url") && given.Value.String() == "" {
			err = fmt.Errorf("--%s is empty: write it as https://host[:port][/path]", given.Name)
		}
	})
	if err != nil {
		return cfg, err
	}
	// Nor must naming one server and forgetting the other.
	o := f.options
	o.SDKKey = sdkKey
	o.StreamURL, o.PollURL = baseurl.Pair(cmp.Or(o.StreamURL, f.baseURL), cmp.Or(o.PollURL, f.baseURL))
	return flagpipe.LaunchDarkly(o)
}
