package flagtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

const maxHistory = 1000

// emptyFields are those that a real server sends even when they are empty. The PHP,
// Rust and Haskell SDKs cannot parse a flag without them.
const emptyFields = `"prerequisites":[],"targets":[],"contextTargets":[],"rules":[],"salt":"",` +
	`"trackEvents":false,"trackEventsFallthrough":false,"deleted":false`

// clientSideFields has the old field and the new one, since older SDKs read only the old.
const clientSideFields = `,"clientSide":true,"clientSideAvailability":{"usingEnvironmentId":true,"usingMobileKey":true}`

// Apply changes the data, as one change set, and sends it to the open streams.
// FDv1 has no change sets, and reads an item's version from inside its object.
// Objects are sent as they are given, so they need not be ones that SDKs can parse.
// Apply panics if an object is not JSON.
func (s *Server) Apply(changes ...pipeline.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(changes)
}

// SetFlag makes the flag serve value, which is JSON, to everyone, at the flag's
// next version.
func (s *Server) SetFlag(key string, value json.RawMessage) { s.setFlag(key, value, "") }

// SetClientSideFlag is [Server.SetFlag] for a flag that browsers and mobile apps may see,
// so the SDK's AllFlagsState lists it under OptionClientSideOnly. SetFlag hides it again.
func (s *Server) SetClientSideFlag(key string, value json.RawMessage) {
	s.setFlag(key, value, clientSideFields)
}

func (s *Server) setFlag(key string, value json.RawMessage, moreFields string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version := s.data.nextVersion(key)
	object := fmt.Appendf(nil, `{"key":%s,"version":%d,"on":true,"variations":[%s],"fallthrough":{"variation":0},"offVariation":0,`+emptyFields+`%s}`,
		quote(key), version, value, moreFields)
	s.apply([]pipeline.Change{pipeline.Put(pipeline.KindFlag, key, version, object)})
}

// DeleteFlag removes the flag, at its next version.
func (s *Server) DeleteFlag(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply([]pipeline.Change{pipeline.Delete(pipeline.KindFlag, key, s.data.nextVersion(key))})
}

func (s *Server) apply(changes []pipeline.Change) {
	changes = slices.Clone(changes)
	for i, c := range changes {
		if c.Deleted {
			continue
		}
		var oneLine bytes.Buffer
		if err := json.Compact(&oneLine, c.Object); err != nil {
			panic(fmt.Sprintf("flagtest: the object of %q is not JSON: %v", c.Key, err))
		}
		changes[i].Object = oneLine.Bytes()
	}
	s.data.apply(changes)
	s.broadcast(Stream, streamOf(s.data.transfer("xfer-changes", changes)))
	s.broadcast(FDv1Stream, streamOf(fdv1Changes(changes)))
}

type dataset struct {
	epoch   string // keeps one server from answering another's basis with a delta
	version int
	items   map[pipeline.ItemID]pipeline.Item // a deleted one stays, with no object, for its version
	history [][]pipeline.Change               // the change sets that led up to version
}

func (d *dataset) apply(changes []pipeline.Change) {
	for _, c := range changes {
		if c.Deleted {
			c.Object = nil
		}
		d.items[c.ID()] = c.Item
	}
	d.version++
	d.history = append(d.history[max(len(d.history)+1-maxHistory, 0):], changes)
}

func (d *dataset) nextVersion(flag string) int {
	return d.items[pipeline.ItemID{Kind: pipeline.KindFlag, Key: flag}].Version + 1
}

func (d *dataset) state() string { return d.epoch + ":" + strconv.Itoa(d.version) }

func (d *dataset) all() (puts []pipeline.Change) {
	for _, item := range slices.SortedFunc(maps.Values(d.items), func(a, b pipeline.Item) int {
		return a.ID().Compare(b.ID())
	}) {
		if item.Object != nil {
			puts = append(puts, pipeline.Change{Item: item})
		}
	}
	return puts
}

// since returns the FDv2 events that bring a client up from basis.
func (d *dataset) since(basis string) []event {
	number, ours := strings.CutPrefix(basis, d.epoch+":")
	version, err := strconv.Atoi(number)
	switch behind := d.version - version; {
	case !ours || err != nil || behind < 0 || behind > len(d.history):
		return d.transfer("xfer-full", d.all())
	case behind == 0:
		return []event{d.intent("none")}
	default:
		return d.transfer("xfer-changes", slices.Concat(d.history[len(d.history)-behind:]...))
	}
}
