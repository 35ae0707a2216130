package persist

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	itemTimeout       = 10 * time.Second
	wholeStoreTimeout = 30 * time.Second
	// maxCalls bounds the goroutines that wait for calls which have not returned.
	maxCalls = 32
)

var (
	errNoAnswer = errors.New("the persistent store does not answer")
	errClosed   = errors.New("the persistent store was closed with writes under way")
)

// items are flags and segments as the store has them, tombstones included.
type items map[pipeline.ItemID]model.Parsed

func (m items) get(id pipeline.ItemID) model.Parsed {
	if item, found := m[id]; found {
		return item
	}
	return model.NotFound()
}

// A client calls the store with a time limit. The SDK's interface has no way to cancel
// a call, so one that takes too long is left running, and may still take effect.
type client struct {
	db           subsystems.DataStore
	closed       <-chan struct{}
	returnedLate func()

	running atomic.Int32
	// timeouts lengthens the limit, so that a store which is only slow gets its work done.
	timeouts atomic.Int32
}

func call[T any](c *client, limit time.Duration, do func() (T, error)) (zero T, _ error) {
	select {
	case <-c.closed:
		return zero, errClosed
	default:
	}
	if c.running.Add(1) > maxCalls {
		c.running.Add(-1)
		return zero, errNoAnswer
	}

	type result struct {
		value T
		err   error
	}
	results, abandoned := make(chan result), make(chan struct{})
	defer close(abandoned)
	go func() {
		value, err := do()
		c.running.Add(-1)
		select {
		case results <- result{value, err}:
		case <-abandoned:
			c.returnedLate()
		}
	}()
	select {
	case r := <-results:
		return r.value, r.err
	case <-time.After(limit * time.Duration(1+min(c.timeouts.Load(), maxCalls))):
		c.timeouts.Add(1)
		return zero, errNoAnswer
	case <-c.closed:
		return zero, errClosed
	}
}

// unanswered reports whether err is the client's own, and not the store's.
func unanswered(err error) bool { return errors.Is(err, errNoAnswer) || errors.Is(err, errClosed) }

func (c *client) isInitialized() (bool, error) {
	return call(c, itemTimeout, func() (bool, error) { return c.db.IsInitialized(), nil })
}

func (c *client) get(id pipeline.ItemID) (model.Parsed, error) {
	return call(c, itemTimeout, func() (model.Parsed, error) { return c.db.Get(model.SDKKind(id.Kind), id.Key) })
}

func (c *client) upsert(id pipeline.ItemID, item model.Parsed) (accepted bool, _ error) {
	return call(c, itemTimeout, func() (bool, error) { return c.db.Upsert(model.SDKKind(id.Kind), id.Key, item) })
}

func (c *client) getAll() (items, error) {
	all := items{}
	for _, kind := range []pipeline.Kind{pipeline.KindFlag, pipeline.KindSegment} {
		list, err := call(c, wholeStoreTimeout, func() ([]ldstoretypes.KeyedItemDescriptor, error) {
			return c.db.GetAll(model.SDKKind(kind))
		})
		if err != nil {
			return nil, err
		}
		for _, item := range list {
			all[pipeline.ItemID{Kind: kind, Key: item.Key}] = item.Item
		}
	}
	delete(all, filledID)
	delete(all, dateID)
	return all, nil
}

// replaceAll rewrites the store, whatever versions it holds. The marks go last, since
// some stores write one item at a time.
func (c *client) replaceAll(all items, date time.Time) error {
	// Both kinds are always named, since a store clears only those that are.
	segments := ldstoretypes.Collection{Kind: model.SDKKind(pipeline.KindSegment)}
	flags := ldstoretypes.Collection{Kind: model.SDKKind(pipeline.KindFlag)}
	add := func(id pipeline.ItemID, item model.Parsed) {
		collection := &flags
		if id.Kind == pipeline.KindSegment {
			collection = &segments
		}
		collection.Items = append(collection.Items, ldstoretypes.KeyedItemDescriptor{Key: id.Key, Item: item})
	}
	for _, id := range inWritingOrder(all) {
		add(id, all[id])
	}
	add(dateID, dateMark(date))
	add(filledID, filledMark)

	_, err := call(c, wholeStoreTimeout, func() (struct{}, error) {
		return struct{}{}, c.db.Init([]ldstoretypes.Collection{segments, flags})
	})
	return err
}
