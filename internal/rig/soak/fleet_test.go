package soak

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/store"
)

const (
	fleetSize = 200

	// Short, so that minutes hold what would otherwise take days.
	idleTimeout   = 3 * time.Second
	failoverAfter = 2 * time.Second
)

// A kind is one way to use the preset.
type kind struct {
	mode    flagpipe.Mode
	fdv1    flagpipe.FDv1Mode
	primary string
}

// There are seven, and three paths, so going round both gives every pair.
var kinds = []kind{
	{flagpipe.ModeDefault, flagpipe.FDv1Poll, "stream"},
	{flagpipe.ModeDefault, flagpipe.FDv1Stream, "stream"},
	{flagpipe.ModeDefault, flagpipe.FDv1None, "stream"},
	{flagpipe.ModeStreaming, flagpipe.FDv1Poll, "stream"},
	{flagpipe.ModeStreaming, flagpipe.FDv1Stream, "stream"},
	{flagpipe.ModePolling, flagpipe.FDv1Poll, "poll"},
	{flagpipe.ModeFDv1, flagpipe.FDv1Stream, "fdv1-stream"},
}

type member struct {
	*flagpipe.Composite
	kind
	name string
}

type fleet struct {
	members []member
	seen    *tally
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startFleet(t *testing.T, paths []*path, seen *tally) *fleet {
	ctx, cancel := context.WithCancel(t.Context())
	f := &fleet{seen: seen, cancel: cancel}
	caches := t.TempDir()
	t.Cleanup(f.stop)
	for i := range fleetSize {
		k, p := kinds[i%len(kinds)], paths[i%len(paths)]
		var cachePath string
		if i%20 == 0 {
			cachePath = filepath.Join(caches, fmt.Sprint(i))
		}
		m := member{newComposite(t, k, p, cachePath), k, fmt.Sprintf("pipeline %d (mode %s, FDv1 %s, %s)", i, k.mode, k.fdv1, p.protocol)}
		f.members = append(f.members, m)
		updates := m.Watch(context.WithoutCancel(ctx))
		f.running.Go(func() { m.inspect(t, updates, seen) })
		f.running.Go(func() { assert.NoError(t, m.Run(ctx), m.name) })
	}
	return f
}

func newComposite(t *testing.T, k kind, p *path, cachePath string) *flagpipe.Composite {
	options := flagpipe.Options{
		SDKKey: sdkKey, StreamURL: p.url, PollURL: p.url, Client: p.client, CachePath: cachePath,
		Mode: k.mode, FDv1: k.fdv1, PollInterval: 500 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}
	// On HTTP/2 the default outlasts the test, so only pings can find a dead stream.
	if p.protocol != tlsHTTP2 {
		options.IdleTimeout = idleTimeout
	}
	cfg, err := flagpipe.LaunchDarkly(options)
	require.NoError(t, err)
	cfg.StartTimeout, cfg.FailoverAfter, cfg.ReturnAfter = 2*time.Second, failoverAfter, 4*time.Second
	cfg.MinBackoff, cfg.MaxBackoff = 50*time.Millisecond, 500*time.Millisecond
	c, err := flagpipe.New(cfg)
	require.NoError(t, err)
	return c
}

// inspect checks each snapshot that m shows, up to the first that is wrong.
func (m member) inspect(t *testing.T, updates <-chan flagpipe.Update, seen *tally) {
	var before *store.Snapshot
	sound := true
	for u := range updates {
		switch s := u.Snapshot; {
		case s == before || !sound:
		case before == nil:
			before = s // empty, since Run has not been called
		default:
			seen.add(snapshotChecked, 1)
			sound = assert.True(t, isWhole(s) || m.fdv1 == flagpipe.FDv1Stream && isPatched(s),
				"%s showed a torn generation %d, from %s", m.name, generationOf(s), u.Status.Source) &&
				assert.GreaterOrEqual(t, generationOf(s), generationOf(before), "%s went back in time", m.name)
			before = s
		}
	}
}

// converge waits until every member is Valid on its primary, with the server's
// data, and returns how long that took.
func (f *fleet) converge(t *testing.T, generation int) time.Duration {
	t.Helper()
	began := time.Now()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, m := range f.members {
			s, data := m.Status(), m.Snapshot()
			if s.State != flagpipe.Valid || s.Source != m.primary || s.Fallback || generationOf(data) != generation || !isWhole(data) {
				t.Errorf("%s is %s on %q at generation %d of %d; last error: %v", m.name, s.State, s.Source, generationOf(data), generation, s.LastError)
			}
		}
	}, convergeWithin, 250*time.Millisecond)
	return time.Since(began).Round(100 * time.Millisecond)
}

// histories is about what the members' histories hold, which grow until they are full.
func (f *fleet) histories(t *testing.T) (held usage) {
	const perEvent, perChange = 256, 112 // bytes, an error's or a key's text included
	for _, m := range f.members {
		history := m.History()
		require.LessOrEqual(t, len(history), 256, m.name)
		for _, e := range history {
			held.heap += perEvent + perChange*uint64(len(e.Changes))
		}
	}
	return held
}

// stop ends the members, adds up their counts and lets go of them.
func (f *fleet) stop() {
	f.cancel()
	f.running.Wait()
	for _, m := range f.members {
		counts := m.Status().Counts
		f.seen.add(changeSetApplied, counts.ChangeSets)
		f.seen.add(sourceError, counts.Errors)
		f.seen.add(failedOver, counts.Failovers)
		f.seen.add(fellBack, counts.Fallbacks)
		f.seen.add(recovered, counts.Recoveries)
	}
	f.members = nil
}
