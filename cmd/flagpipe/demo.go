package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/feed"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

const demoHelp = `
It needs no account and no network, and takes about ten seconds.
`

const (
	demoKey   = "demo-sdk-key"
	demoTTL   = 3 * time.Second
	demoPause = 400 * time.Millisecond // so that a person can follow
	// Only a fault takes this long. A busy machine gets a slow demo, not a failed one.
	demoTimeout = time.Minute
)

// demo prints only what the pipeline reports, as watch does.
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

	dir, err := os.MkdirTemp("", "flagpipe-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	sources := feed.Sources{
		SDKKey: demoKey, BaseURL: server.URL(), Overrides: filepath.Join(dir, "overrides.yaml"),
		Options: flagpipe.Options{PollInterval: demoPause},
	}
	f, err := sources.Open(ctx, newLogger(env.stderr, false))
	if err != nil {
		return err
	}

	limited, finish := context.WithTimeout(ctx, demoTimeout)
	defer finish()
	var group errgroup.Group
	group.Go(func() error {
		defer finish()
		return play(limited, f.Composite, demoScript(limited, server, f.Composite, sources.Overrides))
	})
	group.Go(func() error {
		defer finish()
		return f.Follow(limited, display(env, *asJSON))
	})
	err = group.Wait()
	if errors.Is(limited.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the demo did not finish within %v", demoTimeout)
	}
	return err
}

// A step is something that the server or an operator does, and its effect to wait for.
type step struct {
	do    func() error
	until func(flagpipe.Update) bool
}

// play takes the steps in order, and stops quietly if ctx ends.
func play(ctx context.Context, c *flagpipe.Composite, script []step) error {
	updates := c.Watch(ctx)
	for _, s := range script {
		if err := s.do(); err != nil && ctx.Err() == nil {
			return err
		}
		for u := range updates {
			if s.until(u) {
				break
			}
		}
		select {
		case <-time.After(demoPause):
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func demoScript(ctx context.Context, server *flagtest.Server, c *flagpipe.Composite, overridesPath string) []step {
	just := func(do func()) func() error {
		return func() error { do(); return nil }
	}
	change := func(key, value string) step {
		return step{
			just(func() { server.SetFlag(key, json.RawMessage(value)) }),
			func(u flagpipe.Update) bool {
				item, _ := u.Snapshot.Get(pipeline.KindFlag, key)
				return bytes.Contains(item.Object, []byte("["+value+"]"))
			},
		}
	}
	override := func(text string, items int) step {
		return step{
			func() error { return os.WriteFile(overridesPath, []byte(text), 0o600) },
			func(u flagpipe.Update) bool { return u.Snapshot.Overrides().Len() == items },
		}
	}
	streaming := func(u flagpipe.Update) bool { return u.Status.Source == "stream" && u.Status.State == flagpipe.Valid }
	return []step{
		{just(func() {}), streaming},
		change("new-checkout", `true`),

		{just(func() { server.FallBack(demoTTL) }), func(u flagpipe.Update) bool { return u.Status.Counts.Fallbacks > 0 }},
		change("banner", `"We are looking into it"`),
		{just(func() {}), func(u flagpipe.Update) bool { return u.Status.Counts.Recoveries > 0 }},
		change("banner", `"All is well"`),

		{
			just(func() {
				server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
				server.Drop()
			}),
			func(u flagpipe.Update) bool { return u.Status.State == flagpipe.Interrupted },
		},
		override("flagValues: {new-checkout: false}\n", 1),
		override("{}\n", 0),
		{
			func() error {
				server.Restore()
				return c.Refresh(ctx)
			},
			streaming,
		},
	}
}
