package flagpipe

import (
	"fmt"
	"time"
)

// An EventKind is a kind of [Event]. Later releases may add kinds.
type EventKind string

// The kinds of transition.
const (
	// EventSwitch is a move to Source that is none of the kinds below, such as the first.
	EventSwitch EventKind = "switch"
	// EventFailover and EventReturn are moves between synchronizers.
	EventFailover EventKind = "failover"
	EventReturn   EventKind = "return"
	// EventFallback begins a fallback, EventTTL moves its end, and EventRecovery ends it.
	EventFallback EventKind = "fallback"
	EventTTL      EventKind = "ttl"
	EventRecovery EventKind = "recovery"
	// EventRecoveryDeferred means that the TTL is up, and the recovery waits for FDv1 to deliver.
	EventRecoveryDeferred EventKind = "recovery-deferred"

	// EventReady and EventReadyUnconfirmed are the two ways to become Ready.
	EventReady            EventKind = "ready"
	EventReadyUnconfirmed EventKind = "ready-unconfirmed"
	// EventValid is a return to Valid.
	EventValid EventKind = "valid"
	// EventError is an error of Source.
	EventError EventKind = "error"
	// EventRetired and EventRevived change Source's standing.
	EventRetired EventKind = "retired"
	EventRevived EventKind = "revived"
	// EventWaiting means that no source can run before Until.
	EventWaiting EventKind = "waiting"
	// EventExhausted means that no source is left, and EventStopped that Run has ended.
	EventExhausted EventKind = "exhausted"
	EventStopped   EventKind = "stopped"
)

// An Event is something that happened to a [Composite].
type Event struct {
	Time time.Time
	Kind EventKind
	// Source is the source concerned, if any. After a move it is the one that takes over.
	Source string
	// From is the source whose turn a move ended, if any.
	From string
	// Err is the cause, if that was an error.
	Err error
	// Until is when a fallback or a wait ends.
	Until time.Time
}

// String says what happened, for people. It may hold a server's text.
func (e Event) String() string {
	span := fmt.Sprintf("%v, until %s", e.Until.Sub(e.Time).Round(time.Second), e.Until.Format(time.TimeOnly))
	switch e.Kind {
	case EventSwitch:
		if e.From == "" {
			return "starting"
		}
		if e.Err != nil {
			return fmt.Sprint("taking over from ", e.Err)
		}
		return "taking over from " + e.From
	case EventFailover:
		return "failover from " + e.From
	case EventReturn:
		return "return from " + e.From
	case EventFallback:
		return "fallback: the server ordered FDv1 for " + span
	case EventTTL:
		return "fallback: the TTL is now " + span
	case EventRecovery:
		return "recovery: the TTL is up, back to FDv2"
	case EventRecoveryDeferred:
		return "fallback: the TTL is up, and recovery waits for FDv1 to deliver for at most " + span
	case EventReadyUnconfirmed:
		return "ready, on unconfirmed data"
	case EventValid:
		return "delivering again"
	case EventError:
		return fmt.Sprint("error: ", e.Err)
	case EventRevived:
		return "will be tried again"
	case EventWaiting:
		return "no source to run for " + span
	case EventExhausted:
		return "no source is left"
	default:
		return string(e.Kind)
	}
}
