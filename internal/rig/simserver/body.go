package simserver

import (
	"context"
	"io"
	"strconv"
	"time"
)

// A Fault is a way for a response's body to go wrong. On a poll, one that only
// makes sense on a stream is a body that stops.
type Fault string

// The faults.
const (
	NoFault Fault = ""
	// Beats sends heartbeats and nothing else.
	Beats Fault = "only beats"
	// Stall begins a transfer, and then only beats.
	Stall Fault = "stall"
	// Abort sends a change, drops it with an error event, and then only beats.
	Abort Fault = "abort"
	// Errors begins a transfer, and then sends an error event, with a new reason, every 5 s.
	Errors Fault = "errors"
	// Noise sends an error event every 5 s, and nothing else.
	Noise Fault = "noise"
	// Drops sends a change every 5 s, and drops it with an error event.
	Drops Fault = "drops"
	// Endless begins a transfer that advances every 5 s and never ends.
	Endless Fault = "endless"
	// Dead sends no more bytes.
	Dead Fault = "dead"
	// Cut breaks the connection, and End ends it in order.
	Cut Fault = "cut"
	End Fault = "end"
	// Garbage is not flag data.
	Garbage Fault = "garbage"
	// Goodbye orders a fallback.
	Goodbye Fault = "goodbye"
)

// BeatEvery is the time between a stream's heartbeats.
const BeatEvery = 45 * time.Second

const pieceEvery = 5 * time.Second

// A body makes its bytes as they are read, so it needs no goroutine.
type body struct {
	server *Server
	ctx    context.Context
	route  string
	wake   chan struct{}

	// Guarded by the server's mutex.
	fault Fault
	ttl   string

	sent       int // the version
	faultSteps int
	unread     string
	pieces     int // that unread is to come in, with gap before each
	gap        time.Duration
	ended      error // returned once unread is empty
}

func (b *body) streams() bool { return b.route == Stream || b.route == FDv1Stream }

func (b *body) wakeUp() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// pace has text arrive over the given time.
func (b *body) pace(text string, over time.Duration) {
	b.unread = text
	if over > 0 {
		b.pieces = min(int(over/pieceEvery)+2, len(text))
		b.gap = over / time.Duration(b.pieces)
	}
	if !b.streams() {
		b.ended = io.EOF
	}
}

func (b *body) Read(p []byte) (int, error) {
	for b.unread == "" {
		if b.ended != nil {
			return 0, b.ended
		}
		if err := b.next(); err != nil {
			return 0, err
		}
	}
	size := len(b.unread)
	if b.pieces > 0 {
		if err := b.sleep(b.gap, nil); err != nil {
			return 0, err
		}
		size /= b.pieces
		b.pieces--
	}
	n := copy(p, b.unread[:size])
	b.unread = b.unread[n:]
	return n, nil
}

// next waits for more to send, or for a reason to look again.
func (b *body) next() error {
	b.server.mu.Lock()
	fault, ttl, version := b.fault, b.ttl, b.server.version
	b.server.mu.Unlock()
	switch {
	case fault != NoFault:
		b.faultSteps++
		return b.misbehave(fault, ttl, version)
	case version != b.sent:
		b.sent, b.unread = version, change(b.route, version)
		return nil
	default:
		b.unread = ":\n"
		began := time.Now()
		err := b.sleep(BeatEvery, b.wake)
		if time.Since(began) < BeatEvery {
			b.unread = ""
		}
		return err
	}
}

func (b *body) misbehave(fault Fault, ttl string, version int) error {
	first := b.faultSteps == 1
	switch {
	case fault == Cut:
		return io.ErrUnexpectedEOF
	case fault == End:
		return io.EOF
	case fault == Garbage:
		b.unread, b.ended = streamOf(event{"put", "<html>"}, event{"put-object", "<html>"}), io.EOF
	case fault == Goodbye:
		goodbye := event{"goodbye", `{"protocolFallbackTTL":` + ttl + "}"}
		b.unread, b.ended = pollOf(goodbye), io.EOF
		if b.streams() {
			b.unread = streamOf(goodbye)
		}
	case fault == Noise && b.streams():
		b.unread = streamOf(event{"error", `{"reason":"noise"}`})
		return b.sleep(pieceEvery, nil)
	case fault == Drops && b.route == Stream:
		b.unread = streamOf(intent("xfer-changes"), put(version), event{"error", `{"reason":"dropped"}`})
		return b.sleep(pieceEvery, nil)
	case first && fault == Abort && b.route == Stream:
		b.unread = streamOf(put(version), event{"error", `{"reason":"dropped"}`})
	case first && fault != Dead && fault != Beats:
		b.unread = opening(b.route)
	case fault == Endless:
		b.unread = map[string]string{Stream: streamOf(put(version)), FDv1Stream: "data: \n"}[b.route]
		if !b.streams() {
			b.unread = " "
		}
		return b.sleep(pieceEvery, nil)
	case fault == Dead || !b.streams():
		return b.sleep(Forever, nil)
	case fault == Errors && b.route == Stream:
		b.unread = streamOf(event{"error", `{"reason":"number ` + strconv.Itoa(b.faultSteps) + `"}`})
		return b.sleep(pieceEvery, nil)
	default:
		b.unread = ":\n"
		return b.sleep(BeatEvery, nil)
	}
	return nil
}

func (b *body) sleep(d time.Duration, wake <-chan struct{}) error {
	if d == 0 {
		return b.ctx.Err()
	}
	var elapsed <-chan time.Time
	if d != Forever {
		elapsed = time.After(d)
	}
	select {
	case <-elapsed:
	case <-wake:
	case <-b.ctx.Done():
	}
	return context.Cause(b.ctx)
}

func (b *body) Close() error {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	delete(b.server.streams, b)
	return nil
}
