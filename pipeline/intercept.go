package pipeline

import (
	"context"
	"fmt"
	"sync"
)

// Intercept returns a source that runs source under the same name, and passes each
// of its results through change on the way to the loop. Use it to trace a source, or
// to check or rewrite what it delivers. A panic in change fails the attempt.
func Intercept(source Source, change func(Result) Result) Source {
	return NewSource(source.Name(), func(ctx context.Context, req Request, out chan<- Result) (err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		results := make(chan Result)
		var panicked error
		var forwarding sync.WaitGroup
		forwarding.Go(func() {
			defer func() {
				if value := recover(); value != nil {
					panicked = fmt.Errorf("panic: %v", value)
					cancel()
				}
			}()
			for r := range results {
				_ = Send(ctx, out, change(r)) // if ctx has ended, so will the source
			}
		})
		defer func() {
			close(results)
			forwarding.Wait()
			if panicked != nil {
				err = panicked
			}
		}()
		return source.Run(ctx, req, results)
	})
}
