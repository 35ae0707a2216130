package natsfeed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// A new snapshot is due after maxDeltas, each a round trip for a late joiner,
	// or once the deltas outweigh both the last snapshot and minDeltaBytes.
	maxDeltas     = 256
	minDeltaBytes = 1 << 20
)

// A writer stores one epoch's records, and removes those that nobody needs.
// After an error it is not used again.
type writer struct {
	js        jetstream.JetStream
	stream    jetstream.Stream
	name      string // the stream's
	epoch     string
	afterPart func() error

	environment string // the environmentHeader of what it stores

	lastSeq    uint64 // the stream's; each write is conditional on it, which fences off a rival
	head       mark
	snapshot   storedSnapshot
	oldest     int // the revision of the earliest snapshot kept
	deltaBytes int // since the snapshot
}

type storedSnapshot struct {
	mark
	firstSeq uint64
	bytes    int
}

// claim stops any other writer, and removes earlier epochs. It does so before
// the first snapshot, so that a publisher that keeps crashing leaves no pile.
func (w *writer) claim(ctx context.Context) error {
	subject := logPrefix(w.name) + w.epoch + ".claim"
	err := w.store(ctx, nats.NewMsg(subject))
	if errors.Is(err, errFull) {
		if err = w.purgeBefore(ctx, w.lastSeq+1); err == nil {
			err = w.store(ctx, nats.NewMsg(subject))
		}
	}
	if err != nil {
		return fmt.Errorf("claiming the stream: %w", err)
	}
	return w.purgeBefore(ctx, w.lastSeq)
}

func (w *writer) writeDelta(ctx context.Context, from, to *store.Snapshot) error {
	next := mark{w.head.Revision + 1, to.Selector()}
	delta := pipeline.ChangeSet{Intent: pipeline.Partial, Changes: to.Diff(from), Selector: next.Selector}
	size, err := w.writeRecord(ctx, recordID{w.epoch, deltaRecord, next.Revision}, delta)
	if err != nil {
		return err
	}
	w.head, w.deltaBytes = next, w.deltaBytes+size
	return nil
}

func (w *writer) snapshotDue() bool {
	return w.head.Revision-w.snapshot.Revision >= maxDeltas || w.deltaBytes >= max(w.snapshot.bytes, minDeltaBytes)
}

// writeSnapshot stores the head's data. It keeps the snapshot before, and the
// deltas since, for followers that are part-way through them.
func (w *writer) writeSnapshot(ctx context.Context, data *store.Snapshot) (err error) {
	previous := w.snapshot
	if previous.firstSeq != 0 {
		if err := w.purgeBefore(ctx, previous.firstSeq); err != nil {
			return err
		}
	}
	w.head.Selector = data.Selector()
	w.snapshot, w.oldest, w.deltaBytes = storedSnapshot{mark: w.head, firstSeq: w.lastSeq + 1}, previous.Revision, 0
	w.snapshot.bytes, err = w.writeRecord(ctx, recordID{w.epoch, snapshotRecord, w.head.Revision}, data.Full())
	return err
}

// verify checks that a beat would still be true, which no write shows while the data is quiet.
func (w *writer) verify(ctx context.Context) error {
	info, err := w.stream.Info(ctx)
	if err != nil {
		return fmt.Errorf("checking the stream: %w", err)
	}
	if info.State.LastSeq != w.lastSeq || info.State.FirstSeq > w.snapshot.firstSeq {
		return errors.New("something else has written to the stream, or it has lost messages to a purge or to its limits")
	}
	return nil
}

func (w *writer) writeRecord(ctx context.Context, id recordID, set pipeline.ChangeSet) (size int, err error) {
	body, err := protocol.EncodePoll(set)
	if err != nil {
		return 0, fmt.Errorf("encoding a %s: %w", id.kind, err)
	}
	if len(body) > maxRecordBytes {
		return 0, fmt.Errorf("a %s is over the limit of %d MiB", id.kind, maxRecordBytes>>20)
	}
	limits := w.stream.CachedInfo().Config
	if limits.MaxBytes > 0 && int64(len(body)) > limits.MaxBytes { // a stream that discards old messages would not refuse it
		return 0, fmt.Errorf("%w: a %s is larger than its max_bytes of %d", errFull, id.kind, limits.MaxBytes)
	}
	parts := slices.Collect(slices.Chunk(body, partBytes(w.js.Conn().MaxPayload(), limits.MaxMsgSize, w.environment)))
	for i, part := range parts {
		msg := &nats.Msg{Subject: id.subject(w.name, i), Header: nats.Header{partsHeader: {strconv.Itoa(len(parts))}}, Data: part}
		if err := w.store(ctx, msg); err != nil {
			return 0, fmt.Errorf("storing a %s: %w", id.kind, err)
		}
		if err := w.afterPart(); err != nil {
			return 0, err
		}
	}
	return len(body), nil
}

func (w *writer) store(ctx context.Context, msg *nats.Msg) error {
	msg.Header.Set(environmentHeader, w.environment)
	ack, err := w.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequence(w.lastSeq))
	if err == nil {
		w.lastSeq = ack.Sequence
	} else if hasCode(err, codeStoreFailed) {
		return fmt.Errorf("%w: %w", errFull, err)
	}
	return err
}

func (w *writer) purgeBefore(ctx context.Context, seq uint64) error {
	if seq <= 1 { // nothing is before it, and the broker must not take it for "everything"
		return nil
	}
	if err := w.stream.Purge(ctx, jetstream.WithPurgeSequence(seq)); err != nil {
		return fmt.Errorf("removing old records: %w", err)
	}
	return nil
}
