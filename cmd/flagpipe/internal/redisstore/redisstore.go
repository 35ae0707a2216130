// Package redisstore keeps an environment's flags in Redis, in the Relay Proxy's layout, for
// SDKs in daemon mode and for replicas that start in an outage.
//
// Package persist writes the server's data, and never sees an override. One replica at a
// time lays its overrides over that, each marked and carrying the item that it hides. An
// override has that item's version, so a Relay Proxy can write the server's next change over it.
package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/persist"
)

// DefaultPrefix is the one that LaunchDarkly's SDKs use unless they are given another.
const DefaultPrefix = "launchdarkly"

const (
	lookEvery = 5 * time.Second
	// lastWriteLimit is how long a stop waits for Redis.
	lastWriteLimit = 3 * time.Second
)

// A Store is one environment's place in Redis. Its faults go to [flagpipe.Status.StoreError].
type Store struct {
	flags       *flagpipe.Composite
	log         *slog.Logger
	data        *persist.Store
	overrides   *overlay
	bigSegments bigSegments

	mu                        sync.Mutex
	dataFault, overridesFault error
	since                     atomic.Pointer[time.Time]
}

// NewStore must be called before the pipeline runs.
func (c *Client) NewStore(prefix string, flags *flagpipe.Composite, log *slog.Logger) *Store {
	s := &Store{flags: flags, log: log}
	s.since.Store(new(time.Now()))
	s.overrides = &overlay{redis: c.redis, keys: layout(prefix), flags: flags, log: log, id: rand.Text()}
	s.data = persist.New(flags, persist.Config{
		DB: database{c.redis, layout(prefix), s.overrides}, Log: log, LookEvery: lookEvery, RelayOverrides: s.overrides.relayed,
		Report: func(ctx context.Context, err error) { s.report(ctx, &s.dataFault, err) },
	})
	s.data.ReadNow() // or else an older cache could be served first
	return s
}

// Run returns soon after ctx ends, which must stop the pipeline too.
func (s *Store) Run(ctx context.Context) {
	lasting, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var all sync.WaitGroup
	all.Go(s.data.Start(lasting))
	all.Go(func() { s.bigSegments.follow(ctx, s.flags, s.log) })
	s.overrides.follow(ctx, s.reportOverrides)

	defer time.AfterFunc(lastWriteLimit, abandon).Stop()
	s.overrides.release(lasting)
	all.Wait()
}

// Prefix returns the one that the store was given.
func (s *Store) Prefix() string { return string(s.overrides.keys) }

// Since returns when the store last began, or ceased, to have a fault.
func (s *Store) Since() time.Time { return *s.since.Load() }

// BigSegments lists the segments whose members are not in the data, and which nobody writes to Redis.
func (s *Store) BigSegments() []string { return s.bigSegments.keys() }

func (s *Store) reportOverrides(ctx context.Context, err error) {
	if err != nil {
		s.log.Warn("overrides not in Redis", "error", err)
		err = fmt.Errorf("SDKs that read Redis may not have this replica's overrides: %w", err)
	}
	s.report(ctx, &s.overridesFault, err)
}

func (s *Store) report(ctx context.Context, fault *error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	worked := cmp.Or(s.dataFault, s.overridesFault) == nil
	*fault = err
	if err = cmp.Or(s.dataFault, s.overridesFault); worked != (err == nil) {
		s.since.Store(new(time.Now()))
	}
	s.flags.ReportStore(ctx, err)
}
