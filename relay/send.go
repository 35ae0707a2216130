package relay

import (
	"bufio"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"
)

// A client has at least writeTimeout to take each writeSize bytes, so a slow
// link can take a large transfer. It is dropped within deadlineSlack after that.
const (
	writeTimeout  = 30 * time.Second
	writeSize     = 256 << 10
	deadlineSlack = 10 * time.Second
)

// A sender writes one response. The slack spares it moving the deadline for every
// change, which is a tenth of a change's cost.
type sender struct {
	h        *Handler
	w        http.ResponseWriter
	r        *http.Request
	deadline time.Time
}

var deltaBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// send writes a document. The chunks of a delta are single changes, which are
// gathered first to save system calls.
func (s *sender) send(d *document, write coding) error {
	if d.full {
		s.h.counters.fullTransfers.Add(1)
	}
	if len(d.delta.changes) < 2 {
		return write(d, s)
	}
	buffer := deltaBuffers.Get().(*bufio.Writer)
	defer func() {
		buffer.Reset(nil)
		deltaBuffers.Put(buffer)
	}()
	buffer.Reset(s)
	_ = write(d, buffer) // Flush returns the same error
	return buffer.Flush()
}

// Write implements [io.Writer], within the deadlines.
func (s *sender) Write(b []byte) (written int, err error) {
	for written < len(b) && err == nil {
		if time.Until(s.deadline) < writeTimeout {
			s.setDeadline(time.Now().Add(writeTimeout + deadlineSlack))
		}
		var n int
		n, err = s.w.Write(b[written:min(len(b), written+writeSize)])
		written += n
	}
	s.h.counters.bytesSent.Add(int64(written))
	return written, err
}

// finish flushes what was written, unless the writing ended with an error.
func (s *sender) finish(err error) error {
	if err == nil {
		err = http.NewResponseController(s.w).Flush()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.h.counters.slowClients.Add(1)
		s.h.log(slog.LevelWarn, "client dropped: it stopped reading", slog.String("client", s.r.RemoteAddr))
	}
	return err
}

// allowIdle lifts the write deadline if it could pass within period. HTTP/2 resets
// a stream at its deadline even if nothing is being written.
func (s *sender) allowIdle(period time.Duration) {
	if s.deadline.Before(time.Now().Add(period).Add(deadlineSlack)) {
		s.setDeadline(time.Time{})
	}
}

func (s *sender) setDeadline(deadline time.Time) {
	s.deadline = deadline
	_ = http.NewResponseController(s.w).SetWriteDeadline(deadline) // a writer that has none, such as a recorder, still works
}
