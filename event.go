package flagpipe

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/history"
	"github.com/flagpipe/flagpipe/pipeline"
)

// An EventKind is a kind of [Event]. Later releases may add kinds.
type EventKind string

// The kinds of event.
const (
	// EventChanges is a change set from Source that changed items.
	EventChanges EventKind = "changes"
	// EventOverrides is a change of the overrides, in which a deletion is a lifting,
	// or with Err a failure to read them.
	EventOverrides EventKind = "overrides"
	// EventHiddenChange lists the items that Source changed while they are overridden.
	EventHiddenChange EventKind = "hidden-change"
	// EventRefresh is a call of [Composite.Refresh].
	EventRefresh EventKind = "refresh"
	// EventKey is the first data fetched with a new SDK key.
	EventKey EventKind = "key"
	// EventKeyRefused means that a new SDK key is refused, and the one before it goes on.
	EventKeyRefused EventKind = "key-refused"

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
	// Err is the cause, if that was an error. For a fallback it marks a drill.
	Err error
	// Until is when a fallback or a wait ends.
	Until time.Time

	// Count is how many items changed. Changes lists up to 16 of them, with no Object,
	// and none for a larger first load.
	Count   int
	Changes []pipeline.Change
	// Intent is that of the change set, for [EventChanges].
	Intent pipeline.Intent
}

// History returns the latest 128 change sets that changed an item and the latest
// 128 other events, together and oldest first. It has keys and versions, and no
// item's contents. An error that repeats is given once, and refreshes once a minute.
func (c *Composite) History() []Event { return eventsOf(c.loop.history.All()) }

func eventsOf(kept []history.Event) (events []Event) {
	for _, e := range kept {
		events = append(events, Event{
			Time: e.At, Kind: EventKind(e.Kind), Source: e.Source, From: e.From, Err: e.Err, Until: e.Until,
			Count: e.Count, Changes: slices.Clone(e.Changes), Intent: e.Intent,
		})
	}
	return events
}

// String says what happened, for people, to be shown beside Time and Source.
// It may hold a server's text.
func (e Event) String() string {
	span := fmt.Sprintf("%v, until %s", e.Until.Sub(e.Time).Round(time.Second), e.Until.Format(time.TimeOnly))
	switch e.Kind {
	case EventChanges:
		return fmt.Sprintf("%v transfer: %s", e.Intent, e.items("set", "deleted"))
	case EventOverrides:
		if e.Err != nil {
			return fmt.Sprint("overrides not read: ", e.Err)
		}
		return "overrides: " + e.items("overridden", "lifted")
	case EventHiddenChange:
		return "hidden by an override: " + e.items("set", "deleted")
	case EventKeyRefused:
		return fmt.Sprint("going on with the former SDK key: ", e.Err)
	case EventKey:
		return "a new SDK key has delivered"
	case EventRefresh:
		return "refresh asked for"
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
		if e.Err != nil {
			return "fallback: a drill ordered FDv1 for " + span
		}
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
		if e.Kind != EventOverrides {
			parts[i] += fmt.Sprintf(" (version %d)", c.Version)
		}
	}
	return strings.Join(parts, ", ")
}
