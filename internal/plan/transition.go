package plan

import "time"

// A Kind is a kind of transition.
type Kind string

// The kinds that go into the history as well as the log.
const (
	Switched         Kind = "switch"
	BecameReady      Kind = "ready"
	ReadyUnconfirmed Kind = "ready-unconfirmed"
	BecameValid      Kind = "valid"
	Failed           Kind = "error"
	SourceRetired    Kind = "retired"
	SourceRevived    Kind = "revived"
	FailedOver       Kind = "failover"
	Returned         Kind = "return"
	FellBack         Kind = "fallback"
	TTLReplaced      Kind = "ttl"
	RecoveryDeferred Kind = "recovery-deferred"
	FDv2Missing      Kind = "no-fdv2"
	Recovered        Kind = "recovery"
	AwaitingRecovery Kind = "awaiting-recovery"
	AwaitingRevival  Kind = "awaiting-retry"
	Refreshing       Kind = "refresh"
	Exhausted        Kind = "exhausted"
	Stopped          Kind = "stopped"
)

// The kinds that are only logged.
const (
	AttemptStarted      Kind = "attempt"
	BackupFailed        Kind = "backup-failed"
	CacheLate           Kind = "cache-late"
	BackingOff          Kind = "backoff"
	Delivering          Kind = "delivering"
	InitializationEnded Kind = "initialization-ended"
)

// A Transition is one thing that the plan decided or noticed.
type Transition struct {
	Kind Kind
	At   time.Time
	// Source is the source concerned. After a move it is the one that takes over.
	Source string
	// From is the source that was active before a move.
	From string
	// Role is the role of Source, for AttemptStarted and Delivering.
	Role Role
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
