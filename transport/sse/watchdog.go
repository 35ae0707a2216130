package sse

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// The pieces of one flush arrive within this time.
const flushTime = time.Second

var errWatchdog = errors.New("a read took too long")

// A position is how far a stream has got.
type position struct {
	dataBytes  int64 // of data events, a part of one included
	transfers  int   // completed
	reads      int   // of decompressed bytes, begun
	heard      int   // events and heartbeats, other than errors
	erring     bool  // the last event was an error
	inTransfer bool
	delivered  bool
}

// A watchdog reads a stream's raw bytes, reports a transfer's progress, and ends
// the request if the stream is idle or its transfer stalls. Its timer runs only
// during a read, so a slow loop is not taken for a silent server.
type watchdog struct {
	ctx      context.Context
	r        io.Reader
	idle     time.Duration
	position func() position
	timer    *time.Timer

	last                                        position
	lastRead                                    int // bytes
	connectedAt, heardAt, transferAt, advanceAt time.Time
	undecodedAt                                 time.Time // when bytes first came that have not yet decompressed
}

func newWatchdog(ctx context.Context, disconnect context.CancelCauseFunc, r io.Reader, idle time.Duration, position func() position) *watchdog {
	timer := time.AfterFunc(time.Hour, func() { disconnect(errWatchdog) })
	timer.Stop()
	return &watchdog{ctx: ctx, r: r, idle: idle, position: position, timer: timer, connectedAt: time.Now(), heardAt: time.Now()}
}

func (w *watchdog) Read(p []byte) (n int, err error) {
	now := time.Now()
	w.observe(now)
	limit := w.nearestLimit(now)
	if wait := limit.since.Add(limit.length).Sub(now); wait > 0 {
		w.timer.Reset(wait)
		w.lastRead, err = w.r.Read(p)
		w.timer.Stop()
		if err == nil || !errors.Is(context.Cause(w.ctx), errWatchdog) {
			return w.lastRead, err
		}
	}
	return 0, wire.Timeout(limit.missed, limit.length)
}

// observe notes what came of the previous read.
func (w *watchdog) observe(now time.Time) {
	at := w.position()
	began := at.inTransfer && (!w.last.inTransfer || at.transfers != w.last.transfers)
	if began {
		w.transferAt = now
	}
	if at.heard != w.last.heard || !at.erring {
		w.heardAt = now
	}
	// Bytes that go on arriving and do not decompress are no heartbeat, which a server must flush.
	if at.reads != w.last.reads || w.lastRead == 0 {
		w.undecodedAt = time.Time{}
	} else if w.undecodedAt.IsZero() {
		w.undecodedAt = now
	}
	compressed := !w.undecodedAt.IsZero() && now.Sub(w.undecodedAt) >= flushTime
	if began || compressed || at.inTransfer && at.dataBytes > w.last.dataBytes {
		w.advanceAt = now
		pipeline.Progress(w.ctx)
	}
	w.last = at
}

type limit struct {
	since  time.Time
	length time.Duration
	missed string
}

func (l limit) or(other limit) limit {
	if other.since.Add(other.length).Before(l.since.Add(l.length)) {
		return other
	}
	return l
}

func (w *watchdog) nearestLimit(now time.Time) limit {
	idle := limit{now, w.idle, "the stream is idle: not a byte"}
	if w.last.erring && !w.last.inTransfer {
		idle = limit{w.heardAt, w.idle, "the stream sent nothing but errors"}
	}
	switch {
	case w.last.inTransfer:
		return idle.
			or(limit{w.advanceAt, wire.StallLimit, "a transfer made no progress"}).
			or(limit{w.transferAt, wire.TransferLimit, "a transfer did not finish"})
	case !w.last.delivered:
		return idle.or(limit{w.connectedAt, wire.TransferLimit, "the stream began no transfer"})
	default:
		return idle
	}
}
