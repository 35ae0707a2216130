package main

import (
	"context"
	"errors"
	"flag"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
)

// errDone ends follow without an error.
var errDone = errors.New("done")

func watch(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("watch", flag.ContinueOnError)
	sources := addSourceFlags(set)
	asJSON := set.Bool("json", false, "print a line of JSON for each update")
	if err := parse(set, args, env); err != nil {
		return err
	}
	cfg, err := sources.config(env)
	if err != nil {
		return err
	}
	show := display(env, *asJSON)
	return follow(ctx, cfg, func(u flagpipe.Update) error {
		if err := show(u); err != nil {
			return err
		}
		return exhaustion(u.Status)
	})
}

func display(env environment, asJSON bool) func(flagpipe.Update) error {
	if asJSON {
		return jsonLines(env.stdout)
	}
	return newTimeline(env).show
}

// follow runs a pipeline and gives each update to handle, until ctx ends or
// handle returns an error. After ctx ends, handle still gets the last updates.
func follow(ctx context.Context, cfg flagpipe.Config, handle func(flagpipe.Update) error) error {
	composite, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	updates := composite.Watch(watching)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_ = composite.Run(ctx) // its one error also comes to handle, in the status
		return nil
	})
	group.Go(func() error {
		for u := range updates {
			if err := handle(u); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); !errors.Is(err, errDone) {
		return err
	}
	return nil
}

// exhaustion returns one cause if no source is left. The pipeline's own error
// lists every source's, and after a wrong key they all say the same.
func exhaustion(status flagpipe.Status) error {
	if !errors.Is(status.LastError, flagpipe.ErrExhausted) {
		return nil
	}
	for _, source := range slices.Backward(status.Sources) {
		if source.LastError != nil {
			return source.LastError
		}
	}
	return status.LastError
}
