package persist

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	itemTimeout       = 10 * time.Second
	wholeStoreTimeout = 30 * time.Second
	// maxCalls bounds the goroutines that wait for calls which have not returned.
	maxCalls = 32
)

var errNoAnswer = errors.New("the persistent store does not answer")

// A client calls the database with a time limit. The SDK's adapters cannot cancel a
// call, so one that takes too long is left running, and may still take effect.
type client struct {
	db           DB
	returnedLate signal
	running      atomic.Int32
	// timeouts lengthens the limit, so that a store which is only slow gets its work done.
	timeouts int
}

func call[T any](ctx context.Context, c *client, limit time.Duration, do func(context.Context) (T, error)) (zero T, _ error) {
	if ctx.Err() != nil || c.running.Load() >= maxCalls {
		return zero, errNoAnswer
	}
	ctx, cancel := context.WithTimeout(ctx, limit*time.Duration(1+min(c.timeouts, maxCalls)))
	defer cancel()

	type result struct {
		value T
		err   error
	}
	results := make(chan result)
	c.running.Add(1)
	go func() {
		value, err := do(ctx)
		c.running.Add(-1)
		select {
		case results <- result{value, err}:
		case <-ctx.Done():
			c.returnedLate.send()
		}
	}()
	select {
	case r := <-results:
		return r.value, r.err
	case <-ctx.Done():
		c.timeouts++
		return zero, errNoAnswer
	}
}

func (c *client) isInitialized(ctx context.Context) (bool, error) {
	return call(ctx, c, itemTimeout, c.db.IsInitialized)
}

func (c *client) get(ctx context.Context, ids ...pipeline.ItemID) (items, error) {
	found := items{}
	for _, id := range ids {
		item, err := call(ctx, c, itemTimeout, func(ctx context.Context) (pipeline.Change, error) { return c.db.Get(ctx, id) })
		if err != nil {
			return nil, err
		}
		found[id] = item
	}
	return found.raiseOverrides(), nil
}

// getAll reads the flags last, since the marks are among them and must cover all that was read.
func (c *client) getAll(ctx context.Context) (items, error) {
	all := items{}
	for _, kind := range []pipeline.Kind{pipeline.KindSegment, pipeline.KindFlag} {
		list, err := call(ctx, c, wholeStoreTimeout, func(ctx context.Context) ([]pipeline.Change, error) { return c.db.GetAll(ctx, kind) })
		if err != nil {
			return nil, err
		}
		for _, item := range list {
			all[item.ID()] = item
		}
	}
	return all.raiseOverrides(), nil
}

func (c *client) upsert(ctx context.Context, item pipeline.Change) (accepted bool, _ error) {
	return call(ctx, c, itemTimeout, func(ctx context.Context) (bool, error) { return c.db.Upsert(ctx, item) })
}

func (c *client) isAtomic() bool {
	_, is := c.db.(AtomicDB)
	return is
}

func (c *client) putAll(ctx context.Context, guard pipeline.Change, all []pipeline.Change) (accepted bool, _ error) {
	return call(ctx, c, wholeStoreTimeout, func(ctx context.Context) (bool, error) { return c.db.(AtomicDB).PutAll(ctx, guard, all) })
}

func (c *client) replaceAll(ctx context.Context, all []pipeline.Change) error {
	_, err := call(ctx, c, wholeStoreTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, c.db.ReplaceAll(ctx, all) })
	return err
}
