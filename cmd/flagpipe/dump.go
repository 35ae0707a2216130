package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
)

const dumpHelp = `
The output is sorted, so that two dumps can be compared. If no live data comes in
time it prints the cache's, and says so. With no data, a refused key or a broken
file it writes nothing, and exits with 1.

  LD_SDK_KEY=... flagpipe dump -o flags.json
  flagpipe dump --cache flags.cache --offline
  flagpipe dump --file flags.yaml --compact
`

// A signal is an error here, or a script would go on with an empty file.
var errDumpStopped = errors.New("stopped before any live data came")

type dumpFlags struct {
	*sourceFlags
	timeout          time.Duration
	output           string
	compact, offline bool
}

func dump(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("dump", flag.ContinueOnError)
	d := dumpFlags{sourceFlags: addSourceFlags(set), output: "-"}
	durationVar(set, &d.timeout, "timeout", 10*time.Second, "the `time` to wait for live data")
	nonEmptyVar(set, &d.output, "o", "name a file", "write to this `file`, whole or not at all (default: standard output)")
	set.BoolVar(&d.compact, "compact", false, "print one line, with no indentation")
	set.BoolVar(&d.offline, "offline", false, "print the file of --cache, with no key and no server")
	if err := parse(set, args, env); err != nil {
		return err
	}
	if err := d.check(); err != nil {
		return usageError{err}
	}
	cfg, keys, err := d.dumpConfig(ctx, env)
	if ctx.Err() != nil {
		return errDumpStopped
	}
	if err != nil {
		return err
	}
	f, err := newFeed(cfg, keys)
	if err != nil {
		return err
	}
	data, err := d.await(ctx, f, env)
	if err != nil {
		return err
	}
	return d.write(data, env)
}

func (d dumpFlags) check() error {
	switch {
	case d.timeout <= 0:
		return errors.New("--timeout must be positive")
	case d.offline && (d.options.CachePath == "" || len(d.files) > 0):
		return errors.New("--offline prints a cache, so give --cache and no --file")
	}
	for name, path := range map[string]string{"cache": d.options.CachePath, "key-file": d.keyFile, "overrides": d.overrides} {
		if path != "" && sameFile(path, d.output) {
			return fmt.Errorf("-o would overwrite the file of --%s", name)
		}
	}
	return nil
}

func (d dumpFlags) dumpConfig(ctx context.Context, env environment) (flagpipe.Config, *keyring, error) {
	logger := newLogger(env.stderr, d.verbose)
	if !d.offline {
		cfg, keys, err := d.config(ctx, env, logger)
		if len(d.files) > 0 { // read once: waiting would not mend a bad file
			cfg.Initializers, cfg.Synchronizers = cfg.Synchronizers, nil
		}
		return cfg, keys, err
	}
	set, confirmedAt, err := cache.ReadAnyScope(d.options.CachePath)
	if err != nil {
		return flagpipe.Config{}, nil, fmt.Errorf("%s: %w", d.options.CachePath, err)
	}
	env.tell(cachedNote(confirmedAt))
	source := pipeline.NewSource("cache", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		return pipeline.Send(ctx, out, pipeline.Result{Data: &set})
	})
	cfg, err := d.complete(flagpipe.Config{Initializers: []pipeline.Source{source}}, logger)
	return cfg, &keyring{}, err
}

// await returns live data or, if the server is out of reach, the best that there is.
func (d dumpFlags) await(ctx context.Context, f *feed, env environment) (*store.Snapshot, error) {
	waiting, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	var last flagpipe.Update
	overridesRead := func() bool { return d.overrides == "" || last.Status.Overrides.Loaded }
	live := func() bool { return last.Status.State == flagpipe.Valid && overridesRead() }
	err := f.follow(waiting, func(u flagpipe.Update) error {
		switch last = u; {
		case u.Status.Overrides.LastError != nil:
			return u.Status.Overrides.LastError
		case live():
			return errDone
		default:
			return refusal(u.Status)
		}
	})
	switch status := last.Status; {
	case err != nil:
		return nil, err
	case live():
	case ctx.Err() != nil:
		return nil, errDumpStopped
	case keyRefused(status) != nil:
		return nil, keyRefused(status)
	case !status.Ready:
		return nil, timedOut(d.timeout, status.LastError)
	case !overridesRead():
		return nil, fmt.Errorf("%s was not read within %v", d.overrides, d.timeout)
	case status.Counts.ChangeSets > 0: // from a relay that is cut off
		env.tell(fmt.Sprint("printing data that may be stale: ", timedOut(d.timeout, status.LastError)))
	default:
		env.tell(fmt.Sprintf("%s: %v", cachedNote(status.ConfirmedAt), timedOut(d.timeout, status.LastError)))
	}
	return last.Snapshot, nil
}

// refusal returns the cause if the server has refused every source. With cached
// data the pipeline would go on trying, but a script must hear of it.
func refusal(status flagpipe.Status) error {
	if err := exhaustion(status); err != nil {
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

func (d dumpFlags) write(data *store.Snapshot, env environment) error {
	content, leftOut := flagFileOf(data)
	if leftOut > 0 {
		env.tell("left out " + count(leftOut, "item") + " that a flag file cannot hold")
	}
	if n := data.Overrides().Len(); n > 0 {
		env.tell(fmt.Sprintf("the output has %s from %s in it, unmarked: for a backup, leave out --overrides", count(n, "override"), d.overrides))
	}
	indent := "  "
	if d.compact {
		indent = ""
	}
	write := func(w io.Writer) error { return writeJSON(w, content, indent) }
	if d.output == "-" || d.output == "/dev/stdout" { // which may be a file that the shell appends to
		return write(env.stdout)
	}
	if err := replaceFile(d.output, write); err != nil {
		return fmt.Errorf("%s not written: %w", d.output, err)
	}
	return nil
}
