package relay

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// raisedSince is when raised versions began to count seconds. They fit 32 bits until 2060.
var raisedSince = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// liftingKept is how long a client that was away still hears of a lifting.
const liftingKept = 5 * time.Minute

// A raiser gives each override a version above all that its clients have seen, since SDKs
// ignore any other change. The versions follow the clock, so that they also rise from one
// replica or restart to the next.
type raiser struct {
	last     int
	current  map[pipeline.ItemID]raised
	liftedAt map[pipeline.ItemID]time.Time
}

type raised struct {
	override, beneath []byte
	served            pipeline.Item
}

// A lifting has the server's items, at raised versions, whose overrides have lately been lifted.
// Some SDKs tell no listener of a full transfer that lowers a version, so these go out before it.
type lifting struct {
	changes     []pipeline.Change
	selector    selector  // names no state, so a client that stops there gets a full transfer
	at          time.Time // of the latest lifting
	stateNumber int       // of the state that it led to
}

// follow returns the overrides and the lifted items as they are served, and whether an override has just been lifted.
func (r *raiser) follow(server, overrides *store.Snapshot) (served, lifted []pipeline.Change, justLifted bool) {
	// What is raised together shares a version, or the versions would run ahead of the clock.
	version := max(r.last+1, label.FirstRaised+max(int(time.Since(raisedSince).Seconds()), 0))
	if r.liftedAt == nil {
		r.liftedAt = map[pipeline.ItemID]time.Time{}
	}
	before := r.current
	r.current = map[pipeline.ItemID]raised{}
	for _, c := range overrides.Diff(nil) {
		beneath, _ := server.Get(c.Kind, c.Key)
		item := before[c.ID()]
		if !bytes.Equal(item.override, c.Object) || !bytes.Equal(item.beneath, beneath.Object) {
			item = raised{c.Object, beneath.Object, label.Marked(c.Item, beneath.Object, version)}
			r.last = version
		}
		r.current[c.ID()], served = item, append(served, pipeline.Change{Item: item.served})
		delete(before, c.ID())
		delete(r.liftedAt, c.ID())
	}
	for id := range before {
		r.liftedAt[id], r.last = time.Now(), version
	}
	maps.DeleteFunc(r.liftedAt, func(_ pipeline.ItemID, at time.Time) bool { return time.Since(at) > liftingKept })
	for _, id := range slices.SortedFunc(maps.Keys(r.liftedAt), pipeline.ItemID.Compare) {
		change := pipeline.Delete(id.Kind, id.Key, r.last)
		if item, found := server.Get(id.Kind, id.Key); found {
			change = pipeline.Change{Item: label.Raised(item, r.last)}
		}
		lifted = append(lifted, change)
	}
	return served, lifted, len(before) > 0
}

// announcement returns the lifted items as one change.
func (s *state) announcement(f format) *document {
	return s.documents.get(documentKey{format: f, lifting: true}, func() *document {
		var b []byte
		for _, c := range s.lifting.changes {
			b = f.appendChange(b, c)
		}
		if f == fdv2Stream {
			b = slices.Concat(f.opening(intentChanges), b, f.closing(intentChanges, s.lifting.selector))
		}
		return &document{head: []*chunk{{plain: b}}}
	})
}
