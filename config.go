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

	// Overrides is a source whose items win by key over the others' data, usually an
	// optional file. It runs beside them from the start, skips the stages, and affects
	// neither the state, readiness nor the data's age. Its items never reach the
	// cache; a snapshot's WithoutOverrides gives the data without them.
	Overrides pipeline.Source

	// Stages see every change set, in order, before the store does.
	Stages []pipeline.Stage
	// Cache keeps the data on disk, to start from during an outage.
	Cache Cache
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
	// RetryRetiredAfter makes a source that a terminal error retired available
	// again after this long. By default it stays retired, except in a Config from
	// [LaunchDarkly], which once Ready tries it again after 5m, doubling to 1h.
	RetryRetiredAfter time.Duration
	// MinBackoff and MaxBackoff bound the delay between attempts, which doubles
	// from one to the other, less a random 0 to 50%. Default 1s and 30s. For a
	// polling source it goes on up to the interval.
	MinBackoff, MaxBackoff time.Duration

	// JitterSeed fixes every random delay, so that a test can be replayed. Leave it
	// zero in a fleet, whose members must not all retry at once.
	JitterSeed uint64

	preset *preset // nil in a Config built by hand
	disk   cache.Disk
}

// Cache configures the copy of the data on disk.
type Cache struct {
	// Path is the file. Processes may share it. Empty means no cache.
	Path string
	// Scope names whose data it is. A file of another scope is skipped. Only a
	// hash of it is stored.
	Scope string
	// MaxAge skips a file whose data was last confirmed longer ago. Zero means
	// no limit.
	MaxAge time.Duration
}

func (c Config) validate() error {
	sources := slices.Concat(c.Initializers, c.Synchronizers, c.FDv1)
	switch {
	case len(sources) == 0:
		return errors.New("the config has no source")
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

func (c Config) plan() plan.Config {
	cfg := plan.Config{
		Initializers: namesOf(c.Initializers), Synchronizers: namesOf(c.Synchronizers), FDv1: namesOf(c.FDv1),
		StartTimeout: c.StartTimeout, ReadyGrace: c.ReadyGrace, FailoverAfter: c.FailoverAfter, ReturnAfter: c.ReturnAfter,
		RetryRetiredAfter: c.RetryRetiredAfter, MinBackoff: c.MinBackoff, MaxBackoff: c.MaxBackoff,
	}
	if c.preset != nil {
		cfg.RetrySlowly, cfg.OneUpstream = true, slices.Equal(c.preset.sources, slices.Concat(c.Synchronizers, c.FDv1))
	}
	if standby := c.standby(); len(standby) > 0 {
		cfg.Standby = standby[0].Name()
	}
	return cfg
}

// standby has the preset's source for a server without FDv2, if there is one and
// FDv1 has not been taken out of the Config.
func (c Config) standby() []pipeline.Source {
	if c.preset == nil || len(c.FDv1) == 0 {
		return nil
	}
	return c.preset.standby
}

func namesOf(sources []pipeline.Source) (names []string) {
	for _, source := range sources {
		names = append(names, source.Name())
	}
	return names
}
