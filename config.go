package flagpipe

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

const defaultStartTimeout = 10 * time.Second

// Config says where a [Composite] gets its data. It needs at least one source;
// every other zero value means the default.
type Config struct {
	// Initializers run once, in order, each until its first result, and stop at
	// the first that gives data with a selector.
	Initializers []pipeline.Source
	// Synchronizers keep the data current. The first is the primary.
	Synchronizers []pipeline.Source
	// FDv1 sources run during a fallback. With no synchronizer configured, they
	// take the synchronizers' place.
	FDv1 []pipeline.Source
	// Standby names a synchronizer that reads FDv1, for a server that has no FDv2. It is
	// used once every synchronizer before it has answered 404 or could not connect, with
	// at least one 404, and until one of them delivers. It is never used if FDv1 is empty.
	Standby string

	// Backups are a last resort, such as a snapshot in a bucket or another relay. Each is
	// asked for one result when the start fails, and then about once a minute while the
	// state is Interrupted. They run between the other sources' attempts, and hold the
	// next one up for 5s at most, unless no data is held and a transfer is advancing. A
	// source that stays connected through its fault is restarted to make that gap.
	//
	// A backup's data is applied if [pipeline.Provenance.MayReplace] allows. With no date,
	// that is only if none is held. It makes the Composite Ready, and never Valid. A
	// backup's errors and directives change nothing.
	Backups []pipeline.Source
	// BackupsFirst also asks the backups before any other source, and has readiness wait
	// for them. Set it where serving an old cache for a moment would do harm, as in a relay.
	BackupsFirst bool

	// Overrides is a source whose items win by key over the others' data, usually an
	// optional file. It runs beside them from the start, skips the stages, and affects
	// neither the state nor the data's age. Nothing is served until it has answered, for
	// 2s at most. Its last good set is kept beside the cache, in a file that is named after
	// the source's String, if it has that method.
	Overrides pipeline.Source

	// Stages see every change set, in order, before the store does.
	Stages []pipeline.Stage
	// Cache keeps the data on disk, to start from during an outage.
	Cache Cache
	// SDKKeys returns the keys to mask in every source's errors. It must not block, and
	// must be safe for concurrent use.
	SDKKeys func() []string
	// Keyring is the one that the sources share, if any. The history then tells when
	// a new key has delivered, and [Composite.Keyring] returns it.
	Keyring *transport.Keyring
	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// StartTimeout is how long a source has to deliver its first data, or to report
	// [pipeline.Progress]. Default 10s.
	StartTimeout time.Duration
	// ReadyGrace is how long readiness waits for live data while unconfirmed
	// data, such as the cache's, is held. Default 2s.
	ReadyGrace time.Duration
	// FailoverAfter is how long a synchronizer that had delivered has to do so
	// again after an interruption. Default 2m.
	FailoverAfter time.Duration
	// ReturnAfter is how long to stay on another synchronizer before trying the
	// primary again, less a random 0 to 20%. Default 5m.
	ReturnAfter time.Duration
	// RetryRetired makes a source that a terminal error retired available again after 5m,
	// doubling to 1h, less a random 0 to 50%. With no data to serve Run does not wait for
	// that, so a wrong key fails at once. [LaunchDarkly] sets it.
	RetryRetired bool
	// RetryRetiredAfter does so after a fixed time instead, which Run waits for even
	// with no data. With neither, only [Composite.Refresh] tries a retired source again.
	RetryRetiredAfter time.Duration
	// MinBackoff and MaxBackoff bound the delay between attempts, which doubles
	// from one to the other, less a random 0 to 50%. Default 1s and 30s. For a
	// polling source it goes on up to the interval.
	MinBackoff, MaxBackoff time.Duration

	// JitterSeed fixes every random delay, so that a test can be replayed. Leave it
	// zero in a fleet, whose members must not all retry at once.
	JitterSeed uint64

	disk cache.Disk
}

// Cache configures the copy of the data on disk.
type Cache struct {
	// Path is the file. Processes may share it. Empty means no cache.
	Path string
	// Scope names whose data it is. A file of another scope is skipped. Only a
	// hash of it is stored.
	Scope string
	// ScopeFunc gives the scope if Scope is empty. It is asked again when a new SDK key has delivered.
	ScopeFunc func() string
	// MaxAge skips a file whose data was last confirmed longer ago. Zero means
	// no limit.
	MaxAge time.Duration
}

func (c Cache) scope() string {
	if c.Scope == "" && c.ScopeFunc != nil {
		return c.ScopeFunc()
	}
	return c.Scope
}

func (c Config) validate() error {
	sources := c.sources()
	switch {
	case len(sources) == 0:
		return errors.New("the config has no source")
	case len(sources) == len(c.Backups):
		return errors.New("the config has only backups")
	case slices.Contains(sources, nil):
		return errors.New("the config has a nil source")
	case slices.ContainsFunc(c.Stages, func(s pipeline.Stage) bool { return s == nil }):
		return errors.New("the config has a nil stage")
	}
	for name, d := range map[string]time.Duration{
		"StartTimeout": c.StartTimeout, "ReadyGrace": c.ReadyGrace,
		"FailoverAfter": c.FailoverAfter, "ReturnAfter": c.ReturnAfter, "RetryRetiredAfter": c.RetryRetiredAfter,
		"MinBackoff": c.MinBackoff, "MaxBackoff": c.MaxBackoff, "Cache.MaxAge": c.Cache.MaxAge,
	} {
		if d < 0 {
			return fmt.Errorf("%s is negative (%v)", name, d)
		}
	}
	if c.MaxBackoff > 0 && c.MinBackoff > c.MaxBackoff {
		return fmt.Errorf("MinBackoff (%v) is above MaxBackoff (%v)", c.MinBackoff, c.MaxBackoff)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Stages = slices.Clone(c.Stages)
	if c.Keyring == nil {
		c.Keyring = transport.NewKeyring("", nil)
	}
	if c.SDKKeys == nil {
		c.SDKKeys = c.Keyring.All
	}
	c.disk = cmp.Or(c.disk, cache.Disk(cache.OS{}))
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.StartTimeout = cmp.Or(c.StartTimeout, defaultStartTimeout)
	c.ReadyGrace = cmp.Or(c.ReadyGrace, 2*time.Second)
	c.FailoverAfter = cmp.Or(c.FailoverAfter, 2*time.Minute)
	c.ReturnAfter = cmp.Or(c.ReturnAfter, 5*time.Minute)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(30*time.Second, c.MinBackoff))
	c.MinBackoff = cmp.Or(c.MinBackoff, min(time.Second, c.MaxBackoff))
	return c
}

// sources lists them as the plan numbers them.
func (c Config) sources() []pipeline.Source {
	return slices.Concat(c.Initializers, c.Synchronizers, c.FDv1, c.Backups)
}

func (c Config) plan() plan.Config {
	return plan.Config{
		Initializers: namesOf(c.Initializers), Synchronizers: namesOf(c.Synchronizers), FDv1: namesOf(c.FDv1), Backups: namesOf(c.Backups),
		Standby: c.Standby, BackupsFirst: c.BackupsFirst, RetryRetired: c.RetryRetired,
		StartTimeout: c.StartTimeout, ReadyGrace: c.ReadyGrace, FailoverAfter: c.FailoverAfter, ReturnAfter: c.ReturnAfter,
		RetryRetiredAfter: c.RetryRetiredAfter, MinBackoff: c.MinBackoff, MaxBackoff: c.MaxBackoff,
	}
}

func namesOf(sources []pipeline.Source) (names []string) {
	for _, source := range sources {
		names = append(names, source.Name())
	}
	return names
}
