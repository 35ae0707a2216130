package natsfeed

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// ErrReplaced means that a publisher that started later has taken the stream.
var ErrReplaced = errors.New("natsfeed: another publisher has taken over the stream")

// maxRetryBeats caps the wait between connections, in heartbeats.
const maxRetryBeats = 8

// Publish passes what upstream holds, less its overrides, on to the followers.
// The caller runs upstream. Publish creates the stream if need be, and logs and
// retries the broker's faults. It returns nil when ctx ends, or when it is
// connected and finds that upstream has stopped.
//
// A stream has one publisher. A new one takes over once its upstream is Valid,
// and the old one returns [ErrReplaced], so a rolling restart needs no lock. It
// does not take a stream that holds another environment: it logs that, and retries.
func Publish(ctx context.Context, cfg Config, upstream *flagpipe.Composite) error {
	cfg, err := cfg.resolve()
	if err != nil {
		return err
	}
	p := &publisher{cfg: cfg, upstream: upstream, id: rand.Text()}
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(cfg.Heartbeat), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(maxRetryBeats*cfg.Heartbeat), backoff.WithMaxElapsedTime(0))
	for {
		err := withConnection(ctx, cfg, p.run)
		switch {
		case errors.Is(err, ErrReplaced):
			return err
		case err == nil || ctx.Err() != nil:
			return nil //nolint:nilerr // stopping breaks the connection, and that is no fault
		case errors.Is(err, errFull):
			p.published = nil // the latest data alone may fit where the old and a delta did not
		}
		if p.fault == "" {
			waits.Reset()
		}
		if p.fault != err.Error() {
			p.fault = err.Error()
			cfg.Logger.Warn("publishing failed; retrying", "stream", cfg.Stream, "error", err)
		}
		select {
		case <-time.After(waits.NextBackOff()):
		case <-ctx.Done():
			return nil
		}
	}
}

// A publisher is what lasts from one connection to the next.
type publisher struct {
	cfg      Config
	upstream *flagpipe.Composite
	id       string // starts the name of each of its epochs

	epochs         int
	claimed        bool            // it has had the stream, so another's write is a takeover
	published      *store.Snapshot // the data of the latest revision
	fault          string          // the error last logged, until it has cleared
	warnedOfDirect bool

	lastBeat   beat
	lastBeatAt time.Time
}

// run is one epoch. A new connection always starts one, with a snapshot, since
// the broker may have come back without its last writes or without any.
func (p *publisher) run(ctx context.Context, js jetstream.JetStream) error {
	// Until it has something to vouch for, a publisher must not unseat one that has.
	data := p.awaitValid(ctx)
	if data == nil {
		return ctx.Err()
	}
	p.published = cmp.Or(p.published, data)
	w, err := p.begin(ctx, js, data.Provenance())
	if err != nil {
		return err
	}

	// That may have taken seconds, so the first beat is of the data as it is now.
	updates := p.upstream.WatchConfirmations(ctx)
	u, open := <-updates
	heartbeat := time.NewTicker(p.cfg.Heartbeat)
	defer heartbeat.Stop()
	for open {
		if err := p.publish(ctx, w, u); err != nil {
			return err
		}
		select {
		case u, open = <-updates:
		case <-heartbeat.C:
			if err := w.verify(ctx); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// awaitValid returns nil if upstream, or ctx, ends first.
func (p *publisher) awaitValid(ctx context.Context) *store.Snapshot {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for u := range p.upstream.Watch(ctx) {
		if u.Status.State == flagpipe.Valid {
			return u.Snapshot.WithoutOverrides()
		}
	}
	return nil
}

// begin takes the stream for a new epoch. It starts from the data last published,
// so that followers which have that get a delta.
func (p *publisher) begin(ctx context.Context, js jetstream.JetStream, ours pipeline.Provenance) (*writer, error) {
	stream, err := p.openOwnStream(ctx, js, ours)
	if err != nil {
		return nil, err
	}
	p.epochs++
	w := &writer{
		js: js, stream: stream, name: p.cfg.Stream, epoch: fmt.Sprintf("%s-%d", p.id, p.epochs),
		environment: environmentOf(ours), lastSeq: stream.CachedInfo().State.LastSeq,
	}
	if err := w.claim(ctx); err != nil {
		return nil, err
	}
	p.claimed = true
	if !w.stream.CachedInfo().Config.AllowDirect && !p.warnedOfDirect {
		p.warnedOfDirect = true
		p.cfg.Logger.Warn("the stream lacks allow_direct, so its leader answers every read, and followers need permission for "+
			"$JS.API.STREAM.MSG.GET; turn it on", "stream", p.cfg.Stream)
	}
	w.afterPart = func() error { return p.repeatBeat(w) }
	return w, w.writeSnapshot(ctx, p.published)
}

// publish stores u's data if it is new and confirmed, and then beats.
func (p *publisher) publish(ctx context.Context, w *writer, u flagpipe.Update) error {
	fault := faultOf(u.Status)
	if data := u.Snapshot.WithoutOverrides(); fault == "" {
		if environment := environmentOf(data.Provenance()); !data.SameItems(p.published) || environment != w.environment {
			w.environment = environment
			if err := w.writeDelta(ctx, p.published, data); err != nil {
				return err
			}
		}
		p.published = data
	}
	b := beat{Format: format, Epoch: w.epoch, Head: w.head, Snapshot: w.snapshot.mark, Fault: fault, Provenance: p.published.Provenance()}
	if err := p.sendBeat(w, b); err != nil {
		return err
	}
	if p.fault != "" {
		p.fault = ""
		p.cfg.Logger.Info("publishing again", "stream", p.cfg.Stream)
	}
	if w.snapshotDue() { // after the beat, so that it does not hold the change up
		return w.writeSnapshot(ctx, p.published)
	}
	return nil
}

// repeatBeat keeps followers from taking a long write for the publisher's death.
// It confirms nothing new, so their data ages meanwhile.
func (p *publisher) repeatBeat(w *writer) error {
	if p.lastBeat.Epoch != w.epoch || time.Since(p.lastBeatAt) < p.cfg.Heartbeat {
		return nil
	}
	return p.sendBeat(w, p.lastBeat)
}

func (p *publisher) sendBeat(w *writer, b beat) error {
	b.Oldest, b.Age = w.oldest, -1
	b.ConfirmedAt, b.EnvironmentID = b.Provenance.ConfirmedAt, b.Provenance.Environment
	if !b.ConfirmedAt.IsZero() {
		b.Age = max(time.Since(b.ConfirmedAt), 0)
	}
	p.lastBeat, p.lastBeatAt = b, time.Now()
	data, err := json.Marshal(b)
	if err == nil {
		err = w.js.Conn().Publish(beatSubject(p.cfg.Stream), data)
	}
	if err != nil {
		return fmt.Errorf("sending a beat: %w", err)
	}
	return nil
}

// faultOf returns why the upstream does not vouch for its data, or "" if it does.
func faultOf(s flagpipe.Status) string {
	switch {
	case s.State == flagpipe.Valid:
		return ""
	case s.LastError == nil:
		return string(s.State)
	default:
		return fmt.Sprintf("%s: %.300s", s.State, s.LastError)
	}
}
