package pipeline_test

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

// A subscription stands in for a message broker's. Its one message is damaged, and
// has a directive in it.
type subscription struct{ read bool }

func subscribe(context.Context, string) (*subscription, error) { return &subscription{}, nil }

func (*subscription) Close() {}

func (s *subscription) Next(context.Context) ([]byte, error) {
	if s.read {
		return nil, io.EOF
	}
	s.read = true
	return []byte(`{"events":[{"event":"put-object","data":{}},{"event":"goodbye","data":{"protocolFallbackTTL":60}}]}`), nil
}

// A transport for a broker whose messages are the bodies of FDv2 polls.
func ExampleSource() {
	source := pipeline.NewSource("broker", func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		sub, err := subscribe(ctx, req.Selector.State)
		if err != nil {
			return err
		}
		defer sub.Close()
		for {
			message, err := sub.Next(ctx)
			if err != nil {
				return err
			}
			outcome, err := protocol.DecodePoll(bytes.NewReader(message))
			if err != nil && outcome.Fallback == nil {
				return err
			}
			// A directive counts even beside an error, so the two go in one result.
			result := pipeline.Result{Data: outcome.Data, Err: err, Fallback: outcome.Fallback}
			if err := pipeline.Send(ctx, out, result); err != nil {
				return err
			}
		}
	})

	out := make(chan pipeline.Result, 1) // in a service, the loop does this part
	_ = source.Run(context.Background(), pipeline.Request{}, out)
	result := <-out
	fmt.Println(result.Fallback.TTL, result.Err)
	// Output: 1m0s invalid flag data: a change came before any server-intent
}
