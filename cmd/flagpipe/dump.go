package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func dump(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("dump", flag.ContinueOnError)
	sources := addSourceFlags(set)
	timeout := set.Duration("timeout", 10*time.Second, "how long to wait for live data")
	if err := parse(set, args, env); err != nil {
		return err
	}
	if *timeout <= 0 {
		return usageError{errors.New("--timeout must be positive")}
	}
	cfg, err := sources.config(env)
	if err != nil {
		return err
	}
	if len(sources.files) > 0 { // read once: waiting would not mend a bad file
		cfg.Initializers, cfg.Synchronizers = cfg.Synchronizers, nil
	}

	waiting, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	var last flagpipe.Update
	cause := follow(waiting, cfg, func(u flagpipe.Update) error {
		if last = u; u.Status.State == flagpipe.Valid {
			return errDone
		}
		return exhaustion(u.Status)
	})

	if last.Status.State != flagpipe.Valid {
		if ctx.Err() != nil { // an error, or a script would go on with an empty file
			return errors.New("stopped before any live data came")
		}
		if cause == nil {
			cause = timedOut(*timeout, last.Status.LastError)
		}
		if !last.Status.Ready {
			return cause
		}
		env.tell(fmt.Sprintf("printing cached data, last confirmed at %s: %v", last.Status.ConfirmedAt.UTC().Format(time.RFC3339), cause))
	}
	return printFlagFile(last.Snapshot, env)
}

func timedOut(timeout time.Duration, lastErr error) error {
	if lastErr == nil {
		return fmt.Errorf("no live data within %v", timeout)
	}
	return fmt.Errorf("no live data within %v: %w", timeout, lastErr)
}

// An object is a flag or a segment, decoded so that encoding sorts its names too.
// Then the output does not depend on the order that a server or protocol chose.
type object = map[string]any

func printFlagFile(data *store.Snapshot, env environment) error {
	sections := map[pipeline.Kind]map[string]object{pipeline.KindFlag: {}, pipeline.KindSegment: {}}
	leftOut := 0
	for item := range data.All() {
		var decoded object
		decoder := json.NewDecoder(bytes.NewReader(item.Object))
		decoder.UseNumber() // keeps every digit
		if section, known := sections[item.Kind]; known && decoder.Decode(&decoded) == nil {
			section[item.Key] = decoded
		} else {
			leftOut++
		}
	}
	if leftOut > 0 {
		env.tell("left out " + count(leftOut, "item") + " that a flag file cannot hold")
	}
	return writeJSON(env.stdout, map[string]map[string]object{
		"flags": sections[pipeline.KindFlag], "segments": sections[pipeline.KindSegment],
	}, "  ")
}
