package plan

import (
	"time"

	"github.com/flagpipe/flagpipe/monitor"
)

// The kinds of transition that are finer than those in a pipeline's history.
const (
	FDv2Missing      monitor.EventKind = "no-fdv2"
	AwaitingRecovery monitor.EventKind = "awaiting-recovery"
	AwaitingRevival  monitor.EventKind = "awaiting-retry"
)

// The kinds that are only logged.
const (
	AttemptStarted      monitor.EventKind = "attempt"
	BackupFailed        monitor.EventKind = "backup-failed"
	CacheLate           monitor.EventKind = "cache-late"
	BackingOff          monitor.EventKind = "backoff"
	Delivering          monitor.EventKind = "delivering"
	InitializationEnded monitor.EventKind = "initialization-ended"
)

// A Transition is one thing that the plan decided or noticed.
type Transition struct {
	Kind monitor.EventKind
	At   time.Time
	// Source is the source concerned. After a move it is the one that takes over.
	Source string
	// From is the source that was active before a move.
	From string
	// Role is the role of Source, for AttemptStarted and Delivering.
	Role monitor.Role
	// Err is the cause.
	Err error
	// Until is when a fallback or a wait ends.
	Until time.Time
}

// Transitions returns the transitions since its last call. The slice is valid until the next input.
func (p *Plan) Transitions() []Transition {
	taken := p.transitions
	p.transitions = taken[:0]
	return taken
}

func (p *Plan) emit(t Transition) { p.transitions = append(p.transitions, t) }
