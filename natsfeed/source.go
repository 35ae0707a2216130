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

// NewSource returns a synchronizer, named "nats", that follows a publisher. Its
// data is a copy with the publisher's [pipeline.Provenance], so a follower keeps newer
// data until the publisher has caught up, and refuses another environment's.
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
		f := &follower{cfg: cfg, out: out, latest: make(chan arrival, 1), held: mark{Selector: req.Selector}}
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

	// These are of the last delivery.
	epoch       string
	held        mark                // the revision counts within epoch
	record      pipeline.Provenance // as the beat had it
	confirmedAt time.Time           // by our clock

	fault string // the interruption reported since then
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
	switch {
	case err != nil:
		return err
	case b.Fault != "":
		return f.interrupt(ctx, fmt.Errorf("the publisher's data is unconfirmed: %.300q", b.Fault))
	case f.fault == "" && b.Epoch == f.epoch && b.Head == f.held && b.Provenance == f.record:
		return nil // the publisher's own beats confirm nothing
	}
	set, err := f.changesTo(ctx, b)
	if err != nil {
		return err
	}
	set.Provenance = b.Provenance.ByOurClock(b.Age, a.at)
	// Beats take varying times to arrive, which must not date a revision before the last one.
	if b.Epoch == f.epoch && b.Age >= 0 && set.Provenance.ConfirmedAt.Before(f.confirmedAt) {
		set.Provenance.ConfirmedAt = f.confirmedAt
	}
	f.epoch, f.held, f.record, f.confirmedAt, f.fault = b.Epoch, b.Head, b.Provenance, set.Provenance.ConfirmedAt, ""
	return pipeline.Send(ctx, f.out, pipeline.Result{Data: &set})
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
