package natsfeed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe/pipeline"
)

// NewSource returns a synchronizer, named "nats", that follows a publisher. It
// reports the publisher's age of the data as its own, so a follower that has newer
// data from another source keeps it until the publisher has caught up.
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
		f := &follower{cfg: cfg, out: out, latest: make(chan arrival, 1), held: mark{Selector: req.Selector}, heldAtStart: req.ConfirmedAt}
		err := withConnection(ctx, cfg, f.run)
		if errors.Is(err, nats.ErrPermissionViolation) && f.stream != nil && !f.stream.CachedInfo().Config.AllowDirect {
			return fmt.Errorf("the stream %q lacks allow_direct; turn that on, or grant this permission: %w", cfg.Stream, err)
		}
		return err
	}), nil
}

// A follower is one attempt of the source.
type follower struct {
	cfg    Config
	js     jetstream.JetStream
	stream jetstream.Stream // nil until a beat shows that it exists
	out    chan<- pipeline.Result
	latest chan arrival // the newest beat not yet handled

	epoch       string    // empty until the first delivery
	held        mark      // what the store holds; the revision counts within epoch
	confirmedAt time.Time // that of the last beat delivered
	fault       string    // the interruption reported, until the next delivery

	// By the follower's clock: when the server confirmed the data last delivered, and the
	// data that the store held before this attempt.
	deliveredAt, heldAtStart time.Time
}

// An arrival is a beat that has not been parsed.
type arrival struct {
	data []byte
	at   time.Time
}

func (f *follower) run(ctx context.Context, js jetstream.JetStream) error {
	f.js = js
	// The client calls this from one goroutine, so the send cannot block.
	_, err := f.js.Conn().Subscribe(beatSubject(f.cfg.Stream), func(msg *nats.Msg) {
		select {
		case <-f.latest:
		default:
		}
		f.latest <- arrival{msg.Data, time.Now()}
	})
	for err == nil {
		select {
		case next := <-f.latest:
			err = f.heard(ctx, next)
		case <-time.After(f.cfg.DeadAfter):
			err = f.silence(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (f *follower) heard(ctx context.Context, a arrival) error {
	b, err := parseBeat(a.data)
	b.heardAt = a.at
	switch {
	case err != nil:
		return err
	case b.Fault != "":
		return f.interrupt(ctx, fmt.Errorf("the publisher's data is unconfirmed: %.300q", b.Fault))
	case b.Epoch != f.epoch || f.held.Revision < b.Oldest:
		return f.join(ctx, b)
	case f.held.Revision+1 < b.Head.Revision && f.deliveredAt.Before(f.heldAtStart):
		return f.join(ctx, b) // the revisions on the way may be older than the data held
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
	result := pipeline.Result{Data: &set, EnvironmentID: b.EnvironmentID}
	if to.Revision == b.Head.Revision { // a beat's confirmation is of its head alone
		if at := b.confirmedByOurClock(); at.After(f.deliveredAt) {
			f.deliveredAt = at
		}
	}
	result.ConfirmedAt = f.deliveredAt
	return pipeline.Send(ctx, f.out, result)
}
