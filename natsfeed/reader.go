package natsfeed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

// replicaLag is about how long a part that a beat names may take to reach the
// replica that answers for it.
const replicaLag = time.Second

// readRecord returns a record's change set whole, or an error.
func readRecord(ctx context.Context, stream jetstream.Stream, id recordID) (pipeline.ChangeSet, error) {
	want := pipeline.Partial
	if id.kind == snapshotRecord {
		want = pipeline.Full
	}
	outcome, err := protocol.DecodePoll(&partReader{ctx: ctx, stream: stream, id: id, parts: 1})
	if err == nil && (outcome.Data == nil || outcome.Data.Intent != want) {
		err = fmt.Errorf("%w: it is not a %s change set", pipeline.ErrInvalidData, want)
	}
	if err != nil {
		return pipeline.ChangeSet{}, fmt.Errorf("reading %s %d: %w", id.kind, id.revision, err)
	}
	return *outcome.Data, nil
}

// A partReader fetches a record's parts as the decoder needs them, so that a
// follower never holds a whole encoded snapshot beside the decoded one.
type partReader struct {
	ctx    context.Context
	stream jetstream.Stream
	id     recordID

	next, parts int
	size        int // of the parts fetched
	unread      []byte
}

func (r *partReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.next >= r.parts {
			return 0, io.EOF
		}
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *partReader) advance() error {
	msg, err := r.fetch(r.id.subject(r.stream.CachedInfo().Config.Name, r.next))
	if err != nil {
		return fmt.Errorf("part %d: %w", r.next, err)
	}
	r.parts, err = strconv.Atoi(msg.Header.Get(partsHeader))
	if err != nil || len(msg.Data) == 0 {
		return fmt.Errorf("%w: part %d is empty, or lacks its %s header", pipeline.ErrInvalidData, r.next, partsHeader)
	}
	r.size += len(msg.Data)
	if r.size > maxRecordBytes {
		return fmt.Errorf("%w: it is over the limit of %d MiB", pipeline.ErrInvalidData, maxRecordBytes>>20)
	}
	pipeline.Progress(r.ctx)
	r.next, r.unread = r.next+1, msg.Data
	return nil
}

func (r *partReader) fetch(subject string) (*jetstream.RawStreamMsg, error) {
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(2*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(replicaLag/4), backoff.WithMaxElapsedTime(0))
	began := time.Now()
	return backoff.RetryWithData(func() (*jetstream.RawStreamMsg, error) {
		msg, err := r.stream.GetLastMsgForSubject(r.ctx, subject)
		if !errors.Is(err, jetstream.ErrMsgNotFound) || time.Since(began) >= replicaLag {
			return msg, backoff.Permanent(err) // the loop tries again, from a newer beat
		}
		return nil, err
	}, backoff.WithContext(waits, r.ctx))
}
