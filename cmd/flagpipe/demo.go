package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
)

const (
	demoKey     = "demo-sdk-key"
	demoTTL     = 4 * time.Second
	demoPause   = 700 * time.Millisecond // so that a person can follow
	demoTimeout = 14 * time.Second
)

const demoHelp = `
It needs no account and no network, and takes about ten seconds.
`

// A cue is something that the demo's server does once the pipeline reports what it waits for.
type cue struct {
	after func(flagpipe.Update) bool
	then  func()
}

// demo prints only what the pipeline reports, as watch does. The script acts on the server alone.
func demo(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("demo", flag.ContinueOnError)
	asJSON := set.Bool("json", false, "print a line of JSON for each update")
	if err := parse(set, args, env); err != nil {
		return err
	}
	server, err := flagtest.NewServer(demoKey)
	if err != nil {
		return err
	}
	defer server.Close()
	server.SetFlag("new-checkout", json.RawMessage(`false`))
	server.SetFlag("banner", json.RawMessage(`"Welcome"`))

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: demoKey, StreamURL: server.URL(), PollURL: server.URL(),
		PollInterval: time.Second,
	})
	if err != nil {
		return err
	}
	f, err := newFeed(cfg, fixedKey(demoKey), newLogger(env.stderr, false))
	if err != nil {
		return err
	}
	limited, finish := context.WithTimeout(ctx, demoTimeout)
	defer finish()
	script, show := demoScript(server, finish), display(env, *asJSON)
	err = f.follow(limited, func(u flagpipe.Update) error {
		if len(script) > 0 && script[0].after(u) {
			then := script[0].then
			script = script[1:]
			timer := time.AfterFunc(demoPause, then)
			context.AfterFunc(limited, func() { timer.Stop() })
		}
		return show(u)
	})
	if err == nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the demo did not finish within %v", demoTimeout)
	}
	return err
}

func demoScript(server *flagtest.Server, finish func()) []cue {
	on := func(source string) func(flagpipe.Update) bool {
		return func(u flagpipe.Update) bool { return u.Status.Source == source }
	}
	changeVia := func(source string) func(flagpipe.Update) bool {
		return func(u flagpipe.Update) bool { return u.Status.Source == source && len(u.Changes) > 0 }
	}
	return []cue{
		{on("stream"), func() { server.SetFlag("new-checkout", json.RawMessage(`true`)) }},
		{changeVia("stream"), func() { server.FallBack(demoTTL) }},
		{on("fdv1-poll"), func() { server.SetFlag("banner", json.RawMessage(`"We are looking into it"`)) }},
		{on("stream"), func() { server.SetFlag("banner", json.RawMessage(`"All is well"`)) }},
		{changeVia("stream"), finish},
	}
}
