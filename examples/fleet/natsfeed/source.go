package natsfeed

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe/pipeline"
)

// NewSource returns a synchronizer, named "nats", that follows a publisher.
//
// While the publisher is silent, or its upstream does not confirm its data, the
// source delivers nothing and reports an interruption. The loop then fails over
// after its FailoverAfter, or its StartTimeout if the source is newly chosen.
//
// No error is terminal, not even refused credentials: the client reads a
// credentials file afresh for each attempt, so a rotation can cure that.
func NewSource(cfg Config) (pipeline.Source, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	return pipeline.NewSource("nats", func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		return withConnection(ctx, cfg, func(ctx context.Context, js jetstream.JetStream) error {
			f := &follower{cfg: cfg, js: js, out: out, latest: make(chan []byte, 1), held: mark{Selector: req.Selector}}
			return f.run(ctx)
		})
	}), nil
}

// A follower is one attempt of the source.
type follower struct {
	cfg    Config
	js     jetstream.JetStream
	stream jetstream.Stream // nil until a beat shows that it exists
	out    chan<- pipeline.Result
	latest chan []byte // the newest beat not yet handled

	epoch       string    // empty until the first delivery
	held        mark      // what the store holds; the revision counts within epoch
	confirmedAt time.Time // that of the last beat delivered
	fault       string    // the interruption reported, until the next delivery
}

func (f *follower) run(ctx context.Context) error {
	// The client calls this from one goroutine, so the send cannot block.
	_, err := f.js.Conn().Subscribe(beatSubject(f.cfg.Stream), func(msg *nats.Msg) {
		select {
		case <-f.latest:
		default:
		}
		f.latest <- msg.Data
	})
	for err == nil {
		select {
		case data := <-f.latest:
			err = f.heard(ctx, data)
		case <-time.After(f.cfg.DeadAfter):
			err = f.silence(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (f *follower) heard(ctx context.Context, data []byte) error {
	b, err := parseBeat(data)
	switch {
	case err != nil:
		return err
	case b.Fault != "":
		return f.interrupt(ctx, fmt.Errorf("the publisher's data is unconfirmed: %.300q", b.Fault))
	case b.Epoch != f.epoch || f.held.Revision < b.Oldest:
		return f.join(ctx, b)
	case f.held.Revision < b.Head.Revision:
		return f.advance(ctx, b)
	case f.fault != "" || !b.ConfirmedAt.Equal(f.confirmedAt):
		// Not on every beat: the follower's ConfirmedAt should age as the publisher's does.
		return f.deliver(ctx, b, f.held, pipeline.ChangeSet{Intent: pipeline.None})
	default:
		return nil
	}
}

// silence tells a dead broker, which needs a new connection, from a dead
// publisher, whose successor will be heard on this one.
func (f *follower) silence(ctx context.Context) error {
	if err := f.interrupt(ctx, fmt.Errorf("no beat from the publisher of %q in %v", f.cfg.Stream, f.cfg.DeadAfter)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, f.cfg.DeadAfter)
	defer cancel()
	if err := f.js.Conn().FlushWithContext(ctx); err != nil {
		return fmt.Errorf("NATS does not answer a ping: %w", err)
	}
	return nil
}

// interrupt reports an error that the attempt rides out, once for each cause.
func (f *follower) interrupt(ctx context.Context, err error) error {
	if f.fault == err.Error() {
		return nil
	}
	f.fault = err.Error()
	return pipeline.Send(ctx, f.out, pipeline.Result{Err: err})
}

func (f *follower) deliver(ctx context.Context, b beat, to mark, set pipeline.ChangeSet) error {
	f.epoch, f.held, f.confirmedAt, f.fault = b.Epoch, to, b.ConfirmedAt, ""
	return pipeline.Send(ctx, f.out, pipeline.Result{Data: &set, EnvironmentID: b.EnvironmentID})
}
