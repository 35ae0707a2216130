package monitor

import (
	"fmt"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/pipeline"
)

// An EventKind is a kind of [Event]. Later releases may add kinds.
type EventKind string

// The kinds of event.
const (
	// Changed is a change set from Source that changed items.
	Changed EventKind = "changes"
	// OverridesChanged is a change of the overrides, in which a deletion is a lifting,
	// or with Err a failure to read them, or the refusal of some.
	OverridesChanged EventKind = "overrides"
	// HiddenChange lists the items that Source changed while they are overridden.
	HiddenChange EventKind = "hidden-change"
	// Refreshing is a call of Refresh.
	Refreshing EventKind = "refresh"
	// KeyChanged is the first data fetched with a new SDK key.
	KeyChanged EventKind = "key"
	// KeyRefused means that a new SDK key is refused, and the one before it goes on.
	KeyRefused EventKind = "key-refused"

	// Switched is a move to Source that is none of the kinds below, such as the first.
	Switched EventKind = "switch"
	// FailedOver and Returned are moves between synchronizers.
	FailedOver EventKind = "failover"
	Returned   EventKind = "return"
	// FellBack begins a fallback, TTLReplaced moves its end, and Recovered ends it.
	FellBack    EventKind = "fallback"
	TTLReplaced EventKind = "ttl"
	Recovered   EventKind = "recovery"
	// RecoveryDeferred means that the TTL is up, and the recovery waits for FDv1 to deliver.
	RecoveryDeferred EventKind = "recovery-deferred"

	// BecameReady and ReadyUnconfirmed are the two ways to become Ready.
	BecameReady      EventKind = "ready"
	ReadyUnconfirmed EventKind = "ready-unconfirmed"
	// BecameValid is a return to Valid.
	BecameValid EventKind = "valid"
	// Failed is an error of Source.
	Failed EventKind = "error"
	// SourceRetired and SourceRevived change Source's standing.
	SourceRetired EventKind = "retired"
	SourceRevived EventKind = "revived"
	// Waiting means that no source can run before Until.
	Waiting EventKind = "waiting"
	// Exhausted means that no source is left, and Stopped that Run has ended.
	Exhausted EventKind = "exhausted"
	Stopped   EventKind = "stopped"
)

// An Event is something that happened to a pipeline.
type Event struct {
	Time time.Time
	Kind EventKind
	// Source is the source concerned, if any. After a move it is the one that takes over.
	Source string
	// From is the source whose turn a move ended, if any.
	From string
	// Err is the cause, if that was an error. For a fallback it marks a drill.
	Err error
	// Until is when a fallback or a wait ends.
	Until time.Time

	// Count is how many items changed. Changes lists up to 16 of them, with no Object,
	// and none for a larger first load.
	Count   int
	Changes []pipeline.Change
	// Intent is that of the change set, for [Changed].
	Intent pipeline.Intent
}

// String says what happened, for people, to be shown beside Time and Source.
// It may hold a server's text.
func (e Event) String() string {
	span := fmt.Sprintf("%v, until %s", e.Until.Sub(e.Time).Round(time.Second), e.Until.Format(time.TimeOnly))
	switch e.Kind {
	case Changed:
		return fmt.Sprintf("%v transfer: %s", e.Intent, e.items("set", "deleted"))
	case OverridesChanged:
		if overlay.IsRefusal(e.Err) {
			return e.Err.Error()
		}
		if e.Err != nil {
			return fmt.Sprint("overrides not read: ", e.Err)
		}
		return "overrides: " + e.items("overridden", "lifted")
	case HiddenChange:
		return "hidden by an override: " + e.items("set", "deleted")
	case KeyRefused:
		return fmt.Sprint("going on with the former SDK key: ", e.Err)
	case KeyChanged:
		return "a new SDK key has delivered"
	case Refreshing:
		return "refresh asked for"
	case Switched:
		if e.From == "" {
			return "starting"
		}
		if e.Err != nil {
			return fmt.Sprint("taking over from ", e.Err)
		}
		return "taking over from " + e.From
	case FailedOver:
		return "failover from " + e.From
	case Returned:
		return "return from " + e.From
	case FellBack:
		if e.Err != nil {
			return "fallback: a drill ordered FDv1 for " + span
		}
		return "fallback: the server ordered FDv1 for " + span
	case TTLReplaced:
		return "fallback: the TTL is now " + span
	case Recovered:
		return "recovery: the TTL is up, back to FDv2"
	case RecoveryDeferred:
		return "fallback: the TTL is up, and recovery waits for FDv1 to deliver for at most " + span
	case ReadyUnconfirmed:
		return "ready, on unconfirmed data"
	case BecameValid:
		return "delivering again"
	case Failed:
		return fmt.Sprint("error: ", e.Err)
	case SourceRevived:
		return "will be tried again"
	case Waiting:
		return "no source to run for " + span
	case Exhausted:
		return "no source is left"
	default:
		return string(e.Kind)
	}
}

func (e Event) items(put, deleted string) string {
	switch {
	case e.Count == 0:
		return "no change"
	case e.Count > len(e.Changes):
		return fmt.Sprintf("%d items", e.Count)
	}
	parts := make([]string, len(e.Changes))
	for i, c := range e.Changes {
		parts[i] = fmt.Sprintf("%s %s %s", c.Kind, c.Key, put)
		if c.Deleted {
			parts[i] = fmt.Sprintf("%s %s %s", c.Kind, c.Key, deleted)
		}
		if e.Kind != OverridesChanged {
			parts[i] += fmt.Sprintf(" (version %d)", c.Version)
		}
	}
	return strings.Join(parts, ", ")
}
