package modeltest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

type itemID struct {
	kind pipeline.Kind
	key  string
}

// itemIDs are few, so that changes collide.
var itemIDs = [...]itemID{{pipeline.KindFlag, "a"}, {pipeline.KindFlag, "b"}, {pipeline.KindSegment, "a"}, {"other", "c"}, hidden}

// hidden is the item that the rewriting stage drops.
var hidden = itemID{pipeline.KindFlag, "hidden"}

func indexOf(it pipeline.Item) int { return slices.Index(itemIDs[:], itemID{it.Kind, it.Key}) }

// An item's zero value means that it is absent.
type item struct {
	version int
	object  string
}

// data is a snapshot as a plain value that == compares.
type data struct {
	items    [len(itemIDs)]item
	strays   int // items that no source sent
	selector pipeline.Selector
}

func dataOf(s *store.Snapshot) data {
	d := data{selector: s.Selector(), strays: s.Len()}
	for i, id := range itemIDs {
		if it, ok := s.Get(id.kind, id.key); ok {
			d.items[i] = item{it.Version, string(it.Object)}
			d.strays--
		}
	}
	return d
}

func (d data) fold(set pipeline.ChangeSet) data {
	switch set.Intent {
	case pipeline.None:
		return d
	case pipeline.Full:
		d = data{}
	}
	for _, c := range set.Changes {
		switch i := indexOf(c.Item); {
		case c.Kind == kindOrder:
		case c.Deleted:
			d.items[i] = item{}
		default:
			d.items[i] = item{c.Version, string(c.Object)}
		}
	}
	d.selector = set.Selector
	return d
}

// rewritten is d as the stages, if there are any, leave it.
func (d data) rewritten(staged bool) data {
	if staged {
		d.items[slices.Index(itemIDs[:], hidden)] = item{}
	}
	return d
}

func (d data) puts() (puts []pipeline.Change) {
	for i, it := range d.items {
		if it != (item{}) {
			puts = append(puts, pipeline.Put(itemIDs[i].kind, itemIDs[i].key, it.version, json.RawMessage(it.object)))
		}
	}
	return puts
}

func (d data) String() string {
	var b strings.Builder
	for _, c := range d.puts() {
		fmt.Fprintf(&b, "%s/%s=%s(v%d) ", c.Kind, c.Key, c.Object, c.Version)
	}
	if d.strays != 0 {
		fmt.Fprintf(&b, "and %d more ", d.strays)
	}
	return "{" + b.String() + "@" + d.selector.State + "}"
}

// An edit puts an item on the server or, with a zero Value, deletes it.
type edit struct{ Item, Version, Value int }

// A server is the truth that every source reports on. Its selectors count its
// versions, so each names exactly one state of the data.
type server struct {
	mu     sync.Mutex
	states []data
	deltas [][]pipeline.Change // deltas[v] leads from states[v] to states[v+1]
}

// newServer returns a server at version 1, which is what the cache holds.
func newServer() *server {
	s := &server{states: []data{{}}}
	s.change([]edit{{Item: 0, Version: 1, Value: 1}, {Item: len(itemIDs) - 1, Version: 1, Value: 1}})
	return s
}

func (s *server) change(edits []edit) {
	if len(edits) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	version := len(s.states)
	set := pipeline.ChangeSet{Intent: pipeline.Partial, Selector: pipeline.Selector{State: strconv.Itoa(version), Version: version}}
	for _, e := range edits {
		id := itemIDs[e.Item]
		if e.Value == 0 {
			set.Changes = append(set.Changes, pipeline.Delete(id.kind, id.key, e.Version))
		} else {
			set.Changes = append(set.Changes, pipeline.Put(id.kind, id.key, e.Version, json.RawMessage(strconv.Itoa(e.Value))))
		}
	}
	s.states = append(s.states, s.states[version-1].fold(set))
	s.deltas = append(s.deltas, set.Changes)
}

// since returns a Partial from version basis to the latest or, from zero, a Full.
func (s *server) since(basis int) pipeline.ChangeSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := s.states[len(s.states)-1]
	if basis == 0 {
		return pipeline.ChangeSet{Intent: pipeline.Full, Changes: latest.puts(), Selector: latest.selector}
	}
	return pipeline.ChangeSet{Intent: pipeline.Partial, Changes: slices.Concat(s.deltas[basis:]...), Selector: latest.selector}
}
