package main

import (
	"flag"
	"fmt"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
)

// sourceFlags say where the data comes from. Every command that runs a pipeline takes them all.
type sourceFlags struct {
	feed.Sources
	verbose bool
	set     *flag.FlagSet
}

func addSourceFlags(set *flag.FlagSet, env environment) *sourceFlags {
	const urlHint, fileHint = "write it as https://host[:port][/path]", "name a file"
	f := &sourceFlags{Sources: feed.Sources{SDKKey: env.sdkKey}, set: set}
	o := &f.Options
	// An empty URL would send the key to the default hosts.
	nonEmptyVar(set, &f.BaseURL, "base-url", urlHint, "the server's `URL`, for streaming and polling (default: LaunchDarkly's hosts)")
	nonEmptyVar(set, &o.StreamURL, "stream-url", urlHint, "the `URL` to stream from, if it differs")
	nonEmptyVar(set, &o.PollURL, "poll-url", urlHint, "the `URL` to poll, if it differs")
	set.StringVar((*string)(&o.Mode), "mode", "default", "the `MODE`: default, streaming, polling, or fdv1 for a Relay Proxy without FDv2")
	set.StringVar((*string)(&o.FDv1), "fdv1", "poll", "the `SOURCE` to run during a fallback: poll, stream or none")
	durationVar(set, &o.PollInterval, "poll-interval", 0, "the `time` between polls (default: 30s)")
	durationVar(set, &o.IdleTimeout, "idle-timeout", 0, "the `time` for which a stream may be silent (default: 5m)")
	set.StringVar(&o.CachePath, "cache", "", "keep the last known flags in this `file`, and start from it")
	set.StringVar(&o.CacheScope, "cache-scope", "", "tie the cache to this `name`, such as production, so that it outlives the key")
	nonEmptyVar(set, &f.Overrides, "overrides", fileHint, "lay this flag `file` over the data, and follow its changes (only its folder need exist)")
	nonEmptyVar(set, &f.KeyFile, "key-file", fileHint, "take the SDK key from the first line of this `file`, and follow its changes")
	set.Func("file", "read this flag `file` instead of a server (repeatable)", func(path string) error {
		f.Files = append(f.Files, path)
		return nil
	})
	set.BoolVar(&f.verbose, "verbose", false, "log every step to standard error")
	return f
}

// checkFiles refuses the flags that would have no effect beside --file.
func (f *sourceFlags) checkFiles() (err error) {
	if len(f.Files) == 0 {
		return nil
	}
	f.set.Visit(func(given *flag.Flag) {
		switch given.Name {
		case "base-url", "stream-url", "poll-url", "mode", "fdv1", "poll-interval", "idle-timeout", "cache", "cache-scope", "cache-dir", "peer":
			err = usage.Mistake(fmt.Errorf("--file reads no server, so leave out --%s", given.Name))
		}
	})
	return err
}
