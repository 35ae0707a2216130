package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

// stallLimit is how long a download may make no progress before the next starts beside it.
const stallLimit = time.Second

// firstOf returns the first data that fetch brings. It goes on to the next replica when
// one fails or stalls. One that stalls may only be slow, so it is not given up.
func firstOf(ctx context.Context, replicas []replica, fetch func(context.Context, replica) (pipeline.Result, error)) (_ pipeline.Result, err error) {
	var fetching sync.WaitGroup
	defer fetching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	next := time.NewTimer(0)
	defer next.Stop()
	watched := pipeline.WithProgress(ctx, func() {
		next.Reset(stallLimit)
		pipeline.Progress(ctx)
	})

	results := make(chan pipeline.Result, len(replicas))
	for started, failed := 0, 0; failed < len(replicas); {
		select {
		case <-ctx.Done():
			return pipeline.Result{}, ctx.Err()
		case result := <-results:
			if result.Err == nil {
				return result, nil
			}
			err = cmp.Or(err, result.Err)
			failed++
		case <-next.C:
		}
		if started < len(replicas) {
			r := replicas[started]
			started++
			next.Reset(stallLimit)
			fetching.Go(func() {
				result, err := fetch(watched, r)
				if err != nil {
					result.Err = fmt.Errorf("%s: %w", r.url.Host, err)
				}
				results <- result
			})
		}
	}
	return pipeline.Result{}, err
}

// download fails unless r's items may replace held. The loop takes one result of a
// backup, so one that it would pass over must not hide the other replicas.
func (s *source) download(ctx context.Context, req pipeline.Request, r replica, held *store.Snapshot) (pipeline.Result, error) {
	poller, err := poll.New(poll.Config{Endpoint: transport.Endpoint{URL: r.url.String(), SDKKey: s.key(), Client: r.client}})
	if err != nil {
		return pipeline.Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, ended := make(chan pipeline.Result), make(chan struct{})
	go func() {
		defer close(ended)
		err = poller.Run(ctx, req, results)
	}()
	select {
	case <-ended:
		return pipeline.Result{}, err
	case result := <-results:
		cancel()
		<-ended
		if result.Data == nil {
			return result, errors.New("it sent no data")
		}
		if !result.Data.Provenance.OverriddenAt.IsZero() {
			return result, nil // only the loop can take an upstream relay's overrides out, and they count by themselves
		}
		return result, held.Apply(*result.Data).MayReplace(held)
	}
}
