package relay

import (
	"bytes"
	"time"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// raisedSince is when raised versions began to count seconds. They fit 32 bits until 2060.
var raisedSince = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A raiser gives each override a version above all that its clients have seen, since SDKs
// ignore any other change. The versions follow the clock, so that they also rise from one
// replica or restart to the next.
type raiser struct {
	last    int
	current map[pipeline.ItemID]raised
}

type raised struct {
	override, beneath []byte
	served            pipeline.Item
}

// next leaves room for a deletion, which takes the version after an item's.
func (r *raiser) next() int {
	r.last = max(r.last+2, label.FirstRaised+max(int(time.Since(raisedSince).Seconds()), 0))
	return r.last
}

// follow returns the overrides as they are served. It also returns the server's item, at a
// raised version, for each override that has been lifted from one.
func (r *raiser) follow(server, overrides *store.Snapshot) (served, lifted []pipeline.Change) {
	before := r.current
	r.current = nil
	for _, c := range overrides.Diff(nil) {
		beneath, _ := server.Get(c.Kind, c.Key)
		item := before[c.ID()]
		if !bytes.Equal(item.override, c.Object) || !bytes.Equal(item.beneath, beneath.Object) {
			item = raised{c.Object, beneath.Object, label.Marked(c.Item, beneath.Object, r.next())}
		}
		if r.current == nil {
			r.current = map[pipeline.ItemID]raised{}
		}
		r.current[c.ID()], served = item, append(served, pipeline.Change{Item: item.served})
		delete(before, c.ID())
	}
	for id := range before {
		if item, found := server.Get(id.Kind, id.Key); found {
			lifted = append(lifted, pipeline.Change{Item: label.Raised(item, r.next())})
		}
	}
	return served, lifted
}
