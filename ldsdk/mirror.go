package ldsdk

import (
	"log/slog"
	"slices"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const placeholderKey = "$flagpipe-empty"

type itemID struct {
	kind pipeline.Kind
	key  string
}

// A mirror knows what the SDK holds, and makes the change sets that bring it up
// to a snapshot.
type mirror struct {
	log   *slog.Logger
	sent  *store.Snapshot // or, before the first change set, the data that is held back
	begun bool
	// unparsable has the items of sent that the SDK could not parse, each with
	// the earlier version that it holds instead, or nil.
	unparsable map[itemID]*pipeline.Item
	// versions is what a persistent store holds, by the version inside each
	// object, which is the one it compares. It is nil without such a store.
	versions map[itemID]int
}

func newMirror(log *slog.Logger, persistent bool) mirror {
	m := mirror{log: log, sent: &store.Snapshot{}, unparsable: map[itemID]*pipeline.Item{}}
	if persistent {
		m.versions = map[itemID]int{}
	}
	return m
}

// holdBack notes data that is not sent. It may have the last good version of an item.
func (m *mirror) holdBack(data *store.Snapshot) { m.sent = data }

// catchUp must be given every update from the first that it is given.
func (m *mirror) catchUp(u flagpipe.Update) []*subsystems.ChangeSet {
	if !m.begun {
		m.begun = true
		changes := u.Changes
		if len(changes) != u.Snapshot.Len() || slices.ContainsFunc(changes, isDeletion) {
			changes = u.Snapshot.Diff(nil) // earlier updates were held back
		}
		full := m.parsed(subsystems.IntentTransferFull, changes, u.Snapshot)
		if len(m.unparsable) > 0 {
			full = m.everything()
		}
		m.noteVersions(full)
		return []*subsystems.ChangeSet{full}
	}
	if len(u.Changes) == 0 {
		m.sent = u.Snapshot
		return nil
	}

	// Always a partial: on a full one the SDK's flag listeners go by version, and
	// miss one that did not rise.
	partial := m.parsed(subsystems.IntentTransferChanges, u.Changes, u.Snapshot)
	switch deleted, stale := m.noteVersions(partial); {
	case stale: // a persistent store would ignore that upsert
		return []*subsystems.ChangeSet{partial, m.everything()}
	case deleted: // likewise; and a full one alone tells the listeners once, not twice
		return []*subsystems.ChangeSet{m.everything()}
	default:
		return []*subsystems.ChangeSet{partial}
	}
}

func isDeletion(c pipeline.Change) bool { return c.Deleted }

// parsed returns the changes that lead to next, less those that the SDK cannot
// parse: for a single one it would drop them all. The SDK reuses the parse.
func (m *mirror) parsed(intent subsystems.IntentCode, changes []pipeline.Change, next *store.Snapshot) *subsystems.ChangeSet {
	set := m.build(intent, changes, next.Selector())
	if _, err := set.Collections(); err != nil {
		changes = slices.DeleteFunc(slices.Clone(changes), m.setAside)
		set = m.build(intent, changes, next.Selector())
	}
	if len(m.unparsable) > 0 {
		for _, c := range changes {
			delete(m.unparsable, itemID{c.Kind, c.Key})
		}
	}
	m.sent = next
	return set
}

// setAside reports whether the SDK cannot parse c and, if so, remembers what it holds instead.
func (m *mirror) setAside(c pipeline.Change) bool {
	err := m.tryParsing(c)
	if err == nil {
		return false
	}
	m.log.Error("the SDK cannot parse an item; any earlier version stays", "kind", c.Kind, "key", c.Key, "error", err)
	id := itemID{c.Kind, c.Key}
	if _, already := m.unparsable[id]; !already {
		m.unparsable[id] = nil
		if good, held := m.sent.Get(c.Kind, c.Key); held && m.tryParsing(pipeline.Change{Item: good}) == nil {
			m.unparsable[id] = &good
		}
	}
	return true
}

func (m *mirror) tryParsing(c pipeline.Change) error {
	_, err := m.build(subsystems.IntentTransferChanges, []pipeline.Change{c}, pipeline.Selector{}).Collections()
	return err
}

// noteVersions reports whether a persistent store would miss part of set: a
// deletion, or an item whose version did not rise.
func (m *mirror) noteVersions(set *subsystems.ChangeSet) (deleted, stale bool) {
	if m.versions == nil {
		return false, false
	}
	collections, _ := set.Collections() // parsed has left out whatever fails
	for _, collection := range collections {
		kind := pipeline.KindFlag
		if collection.Kind == ldstoreimpl.Segments() {
			kind = pipeline.KindSegment
		}
		for _, keyed := range collection.Items {
			id := itemID{kind, keyed.Key}
			if keyed.Item.Item == nil {
				deleted = true
				delete(m.versions, id)
				continue
			}
			last, held := m.versions[id]
			stale = stale || held && keyed.Item.Version <= last
			m.versions[id] = keyed.Item.Version
		}
	}
	return deleted, stale
}

// everything returns what the SDK should hold, as a full change set.
func (m *mirror) everything() *subsystems.ChangeSet {
	changes := make([]pipeline.Change, 0, m.sent.Len())
	for item := range m.sent.All() {
		switch good, bad := m.unparsable[itemID{item.Kind, item.Key}]; {
		case !bad:
			changes = append(changes, pipeline.Change{Item: item})
		case good != nil:
			changes = append(changes, pipeline.Change{Item: *good})
		}
	}
	return m.build(subsystems.IntentTransferFull, changes, m.sent.Selector())
}

func (m *mirror) build(intent subsystems.IntentCode, changes []pipeline.Change, selector pipeline.Selector) *subsystems.ChangeSet {
	builder := subsystems.NewChangeSetBuilder().Start(subsystems.ServerIntent{Payload: subsystems.Payload{Code: intent}})
	for _, c := range changes {
		if c.Deleted {
			builder.AddDelete(subsystems.ObjectKind(c.Kind), c.Key, c.Version)
		} else {
			builder.AddPut(subsystems.ObjectKind(c.Kind), c.Key, c.Version, c.Object)
		}
	}
	if m.versions != nil && intent == subsystems.IntentTransferFull {
		// A persistent store clears only the kinds that a full change set mentions.
		for _, kind := range []pipeline.Kind{pipeline.KindFlag, pipeline.KindSegment} {
			if !slices.ContainsFunc(changes, func(c pipeline.Change) bool { return c.Kind == kind }) {
				builder.AddDelete(subsystems.ObjectKind(kind), placeholderKey, 0)
			}
		}
	}
	if selector.State == "" {
		selector.Version = 1 // with no selector at all, the SDK would not count itself initialized
	}
	set, _ := builder.Finish(subsystems.NewSelector(selector.State, selector.Version)) // fails only without Start
	return set
}
