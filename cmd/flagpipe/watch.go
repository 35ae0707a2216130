package main

import (
	"context"
	"flag"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
)

const watchHelp = `
It runs until it is interrupted. If the server refuses the key before there is
any data, it exits with 1; once there is data, it keeps trying.

  LD_SDK_KEY=... flagpipe watch
  flagpipe watch --key-file sdk.key --cache flags.cache --overrides overrides.yaml
  flagpipe watch --file flags.yaml --json
`

func watch(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("watch", flag.ContinueOnError)
	sources := addSourceFlags(set, env)
	asJSON := set.Bool("json", false, "print a line of JSON for each update")
	if err := parse(set, args, env); err != nil {
		return err
	}
	if err := sources.checkFiles(); err != nil {
		return err
	}
	f, err := sources.Open(ctx, newLogger(env.stderr, sources.verbose))
	if err != nil {
		return err
	}
	show := display(env, *asJSON)
	return f.Follow(ctx, func(u flagpipe.Update) error {
		if err := show(u); err != nil {
			return err
		}
		return feed.Exhaustion(u.Status)
	})
}

func display(env environment, asJSON bool) func(flagpipe.Update) error {
	if asJSON {
		return jsonLines(env.stdout)
	}
	return newTimeline(env).show
}
