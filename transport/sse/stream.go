package sse

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

const confirmEvery = time.Minute

// A stream is one connection's events on their way to the loop.
type stream struct {
	*streamer
	session *wire.Session
	events  *eventReader // nil until the body's gzip header has been read
	decoder decoder
	outbox  *outbox
	log     *slog.Logger

	delivered   bool
	dataBytes   int64 // of every whole data event so far
	transfers   int
	pending     int64     // the bytes of the transfer under way
	confirmedAt time.Time // by a heartbeat
	relay       relayState
	heard       int
	erring      bool
	droppedAt   time.Time // when an error first dropped the transfer under way
	lastReason  *string   // of the server's errors, to fold repeats
}

// read returns nil for an orderly end.
func (s *stream) read(resp wire.Response, raw io.Reader) error {
	body, err := resp.Decoded(raw)
	if err != nil {
		return fmt.Errorf("reading gzip: %w", err)
	}
	s.events = newEventReader(body, s.target.MaxBytes)
	for {
		e, err := s.events.next()
		if err != nil {
			return s.endedBy(err, resp)
		}
		s.erring = e.name == "error"
		if !s.erring {
			s.heard++
		}
		if e.comment || e.name == "heart-beat" {
			if err := s.heartbeat(e.data); err != nil || s.relay.cutOffTooLong() && !s.decoder.Pending() {
				return err
			}
			continue
		}
		outcome, err := s.decode(e)
		switch {
		case err != nil:
			return err
		case outcome.Goodbye:
			return s.goodbye(outcome)
		case outcome.Aborted:
			if err := s.aborted(outcome.Reason); err != nil {
				return err
			}
		case outcome.Data != nil && s.delivered && s.relay.IsRelay:
			s.relay.hold(outcome.Data)
		case outcome.Data != nil:
			if err := s.deliver(outcome.Data); err != nil {
				return err
			}
		}
	}
}

func (s *stream) decode(e event) (protocol.Outcome, error) {
	s.pending += int64(len(e.data))
	if s.pending > s.target.MaxBytes {
		return protocol.Outcome{}, s.target.TooLarge()
	}
	outcome, err := s.decoder.Decode(e.name, e.data)
	if slices.Contains(s.dataEvents, e.name) {
		s.dataBytes += s.events.lastSize
	}
	if !s.decoder.Pending() {
		s.transfers++
		s.droppedAt = time.Time{}
	}
	if outcome.Aborted || !s.decoder.Pending() && s.relay.held == nil {
		s.pending = 0
	}
	return outcome, err
}

func (s *stream) position() position {
	if s.events == nil {
		return position{}
	}
	at := position{
		dataBytes: s.dataBytes, transfers: s.transfers, reads: s.events.reads,
		heard: s.heard, erring: s.erring, inTransfer: s.decoder.Pending(), delivered: s.delivered,
	}
	name, size := s.events.partial()
	if size > 0 && slices.ContainsFunc(s.dataEvents, func(known string) bool { return strings.HasPrefix(known, name) }) {
		at.dataBytes, at.inTransfer = at.dataBytes+size, true
	}
	return at
}

func (s *stream) deliver(data *pipeline.ChangeSet) error {
	s.delivered = true
	result := pipeline.Result{Data: data}
	if err := s.session.Describe(&result, s.relay.Upstream); err != nil {
		return err
	}
	return s.outbox.send(result)
}

// heartbeat lets the data's age tell a quiet stream from a dead one.
func (s *stream) heartbeat(text []byte) error {
	report, fromRelay := freshness.FromComment(text)
	if fromRelay && s.relay.hear(s.session, report, text) {
		s.confirmedAt = time.Time{}
	}
	set := s.relay.held
	switch {
	case set != nil && fromRelay:
		s.relay.held, s.pending = nil, 0
	case set != nil, !s.delivered, s.decoder.Pending(), time.Since(s.confirmedAt) < confirmEvery:
		return nil
	default:
		set = &pipeline.ChangeSet{Intent: pipeline.None}
	}
	s.confirmedAt = time.Now()
	return s.deliver(set)
}

// aborted fails if the server keeps dropping its transfer: bytes that were dropped were no progress.
func (s *stream) aborted(reason string) error {
	if s.lastReason == nil || *s.lastReason != reason {
		s.lastReason = &reason
		s.session.LogServerError(s.log, reason)
	}
	switch {
	case !s.decoder.Pending():
	case s.droppedAt.IsZero():
		s.droppedAt = time.Now()
	case time.Since(s.droppedAt) >= wire.StallLimit:
		return fmt.Errorf("the server has been dropping its transfer for %v, giving the reason %q", wire.StallLimit, s.session.Quote(reason))
	}
	return nil
}

func (s *stream) goodbye(outcome protocol.Outcome) error {
	reason := s.session.Quote(outcome.Reason)
	s.log.Debug("server said goodbye", "reason", reason)
	if outcome.Fallback != nil {
		s.outbox.replaceDirective(outcome.Fallback)
	}
	if !s.delivered && !s.outbox.directed {
		return fmt.Errorf("the server said goodbye before any data, giving the reason %q", reason)
	}
	return nil
}

// endedBy tells an orderly end from a cut, and both from a page that never was a stream.
func (s *stream) endedBy(err error, resp wire.Response) error {
	switch events := s.events; {
	case errors.Is(err, errEventTooLarge):
		return s.target.TooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("the stream broke: %w", err)
	case s.decoder.Pending() || events.midEvent() || s.relay.held != nil:
		return fmt.Errorf("the stream was cut in the middle of a transfer: %w", io.ErrUnexpectedEOF)
	case s.delivered:
		return nil
	case !events.sawField && (events.sawOther() || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")):
		return fmt.Errorf("%w: the response is not an event stream", pipeline.ErrInvalidData)
	case s.outbox.directed:
		return nil
	default:
		return fmt.Errorf("the stream ended before any data: %w", io.ErrUnexpectedEOF)
	}
}
