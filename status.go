package flagpipe

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/monitor"
)

// ErrExhausted means that no source is left to run. The error that wraps it
// also wraps each source's last error.
var ErrExhausted = plan.ErrExhausted

// State is the health of the data's delivery.
type State = plan.State

// The states. Data that is held stays readable in all of them.
const (
	// Initializing means that no source has yet confirmed data and, initializers
	// aside, none has failed.
	Initializing = plan.Initializing
	// Valid means that a source vouches for the data.
	Valid = plan.Valid
	// Interrupted means that delivery has a fault, and flagpipe is still trying.
	Interrupted = plan.Interrupted
	// Off means that Run has stopped, or that no source is left.
	Off = plan.Off
)

// Status describes a [Composite] at one moment.
type Status struct {
	State State
	// Since is when State last changed.
	Since time.Time
	// Ready means that there is data to serve: confirmed, or the best to be had.
	// It is never withdrawn.
	Ready bool
	// Source names the active source, whether it is running or waiting out a
	// backoff. It is empty when none is.
	Source string
	// Fallback means that the server has ordered FDv1, until RecoversAt.
	Fallback bool
	// RecoversAt is zero unless a fallback's timer runs.
	RecoversAt time.Time
	// ConfirmedAt is when the server last vouched for the data, or zero if that is
	// unknown. Passing through a cache, a relay or a backup does not make it later.
	ConfirmedAt time.Time
	// LastError is the latest error since the state was last Valid.
	LastError error
	// EnvironmentID names the environment of the data held, if that is known.
	EnvironmentID string
	// KeyError says that the server refuses a new SDK key, while the one before it goes on working.
	KeyError error
	// CacheError says why the cache cannot be written, so that a restart in an outage would have older flags or none.
	CacheError error
	// StoreError says why a persistent store cannot be used; see [Composite.ReportStore].
	StoreError error
	// Sources lists the initializers, the synchronizers, the FDv1 sources and the
	// backups. [Config.Standby] comes last, and only while it is in use.
	Sources   []monitor.SourceStatus
	Counts    monitor.Counts
	Overrides OverrideStatus
}

// clone gives a caller a Status that it may change.
func (s *Status) clone() Status {
	c := *s
	c.Sources, c.Overrides.Items, c.Overrides.Waiting = slices.Clone(s.Sources), slices.Clone(s.Overrides.Items), slices.Clone(s.Overrides.Waiting)
	return c
}

// newsSince reports whether watchers should hear of s. ConfirmedAt and the
// counts move with every heartbeat, and are not news by themselves.
func (s *Status) newsSince(old *Status) bool {
	return s.State != old.State || !s.Since.Equal(old.Since) || s.Ready != old.Ready || s.Source != old.Source ||
		s.Fallback != old.Fallback || !s.RecoversAt.Equal(old.RecoversAt) || s.EnvironmentID != old.EnvironmentID ||
		!sameError(s.LastError, old.LastError) || !slices.EqualFunc(s.Sources, old.Sources, sameSource) ||
		!sameError(s.KeyError, old.KeyError) || !sameError(s.CacheError, old.CacheError) || !sameError(s.StoreError, old.StoreError) ||
		s.Overrides.Loaded != old.Overrides.Loaded || s.Overrides.Missing != old.Overrides.Missing ||
		s.Overrides.Incomplete != old.Overrides.Incomplete || !sameError(s.Overrides.LastError, old.Overrides.LastError)
}

func sameSource(a, b monitor.SourceStatus) bool {
	return a.Standing == b.Standing && sameError(a.LastError, b.LastError)
}

// sameError goes by text, since each attempt makes a new error for the same fault.
func sameError(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}
