package persist

import (
	"sync"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An upsert is an item to write, or its tombstone.
type upsert struct {
	pipeline.Change // a deletion's Version is its tombstone's
	// didNotRise means that the store may hold a version from this process's own
	// history that is as high as this one.
	didNotRise bool
}

// upserts has the latest for each item.
type upserts map[pipeline.ItemID]upsert

func (u upserts) merge(later upserts) {
	for id, next := range later {
		next.didNotRise = next.didNotRise || u[id].didNotRise
		u[id] = next
	}
}

// requests are for work other than upserts.
type requests struct {
	look   bool // for an emptied store
	replay bool // the upserts since the last rewrite
	survey bool // the whole store, at a later look
}

func (r *requests) merge(more requests) {
	*r = requests{look: r.look || more.look, replay: r.replay || more.replay, survey: r.survey || more.survey}
}

// A queue merges what the writer has yet to take.
type queue struct {
	wake chan struct{}

	// Only offer touches these.
	offered    *store.Snapshot
	tombstones map[pipeline.ItemID]int

	mu       sync.Mutex
	data     *store.Snapshot // the last that was valid, or nil
	valid    bool            // whether it still is
	upserts  upserts
	requests requests
}

func newQueue() queue {
	return queue{wake: make(chan struct{}, 1), tombstones: map[pipeline.ItemID]int{}, upserts: upserts{}}
}

func (q *queue) offer(data *store.Snapshot, valid bool) {
	var changed upserts
	if valid {
		changed = q.upsertsTo(data)
		q.offered = data
	}
	q.mu.Lock()
	q.requests.merge(requests{survey: valid && !q.valid}) // it may have missed an item's whole life
	q.data, q.valid = q.offered, valid
	q.upserts.merge(changed)
	q.mu.Unlock()
	q.signal()
}

// upsertsTo compares each state with the one before, so that the versions of
// states that are merged away still count.
func (q *queue) upsertsTo(data *store.Snapshot) upserts {
	if q.offered == nil {
		return nil // the first data is written by a rewrite
	}
	changed := upserts{}
	for _, change := range data.Diff(q.offered) {
		if !model.Known(change.Kind) {
			continue
		}
		id := change.ID()
		last, held := q.lastVersion(id)
		if !change.Deleted {
			if parsed, err := model.Parse(change.Item); err == nil {
				delete(q.tombstones, id)
				changed[id] = upsert{Change: change, didNotRise: held && parsed.Version <= last}
			}
		} else if held {
			q.tombstones[id] = last + 1
			changed[id] = upsert{Change: pipeline.Delete(id.Kind, id.Key, last+1)}
		}
	}
	return changed
}

func (q *queue) lastVersion(id pipeline.ItemID) (version int, held bool) {
	if item, found := q.offered.Get(id.Kind, id.Key); found {
		parsed, err := model.Parse(item)
		return parsed.Version, err == nil
	}
	version, held = q.tombstones[id]
	return version, held
}

func (q *queue) request(r requests) {
	q.mu.Lock()
	q.requests.merge(r)
	q.mu.Unlock()
	q.signal()
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// take empties the queue. The upserts lead up to the data.
func (q *queue) take() (*store.Snapshot, upserts, requests) {
	q.mu.Lock()
	defer q.mu.Unlock()
	changed, asked := q.upserts, q.requests
	q.upserts, q.requests = upserts{}, requests{}
	return q.data, changed, asked
}

func (q *queue) isValid() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.valid
}
