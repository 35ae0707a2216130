package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
)

// ErrExhausted means that no source is left to run.
var ErrExhausted = errors.New("no source is left")

// State is the health of the data's delivery. Package flagpipe documents the states.
type State string

// The states.
const (
	Initializing State = "initializing"
	Valid        State = "valid"
	Interrupted  State = "interrupted"
	Off          State = "off"
)

// Status is the plan as others see it.
type Status struct {
	State             State
	Since, RecoversAt time.Time
	Ready             bool
	Source            string
	LastError         error
	// Sources is never modified. A new slice replaces it when a source's status changes.
	Sources []monitor.SourceStatus
	Counts  monitor.Counts
	// Vouched is the number of the last attempt that confirmed the data. Refused is the
	// number of the last one that left no source to run. See [Plan.Refresh].
	Vouched, Refused int
}

// Status returns the current status, which is valid until the next input.
func (p *Plan) Status() *Status {
	listed := p.all
	if p.standby != nil && !p.standbyEnabled() {
		listed = listed[:len(listed)-1]
	}
	unchanged := slices.EqualFunc(listed, p.status.Sources, func(s *sourceState, known monitor.SourceStatus) bool {
		return s.SourceStatus == known // == is safe: setError makes every error a pointer
	})
	if !unchanged {
		p.status.Sources = make([]monitor.SourceStatus, len(listed))
		for i, s := range listed {
			p.status.Sources[i] = s.SourceStatus
		}
	}
	p.status.Source, p.status.RecoversAt = p.turn.source.name(), p.fallback.endsAt
	return &p.status
}

func (p *Plan) setState(now time.Time, state State) {
	p.earlierSilentAt = time.Time{} // data or an error has ended the silence
	if p.status.State != state {
		p.status.State, p.status.Since = state, now
	}
}

// confirm records that the active source vouches for the data.
func (p *Plan) confirm(now time.Time) {
	if !p.status.Ready {
		p.emit(Transition{Kind: monitor.BecameReady, At: now, Source: p.turn.source.name()})
	} else if p.status.State != Valid {
		p.emit(Transition{Kind: monitor.BecameValid, At: now, Source: p.turn.source.name()})
	}
	p.status.Ready, p.status.LastError = true, nil
	p.setState(now, Valid)
}
