package relay

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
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

// send writes the parts, then the comment of a view if one is given, and flushes them.
func (s *sender) send(parts [][]byte, full bool, commentOn *view) (err error) {
	if full {
		s.h.counters.fullTransfers.Add(1)
	}
	var written, n int
	for i := 0; i < len(parts) && err == nil; i++ {
		n, err = s.write(parts[i])
		written += n
	}
	if commentOn != nil && err == nil {
		n, err = s.write(commentOn.comment()) // made only now, since the parts may have taken long
		written += n
	}
	s.h.counters.bytesSent.Add(int64(written))
	if err == nil {
		err = http.NewResponseController(s.w).Flush()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.h.counters.slowClients.Add(1)
		s.h.log(slog.LevelWarn, "client dropped: it stopped reading", slog.String("client", s.r.RemoteAddr))
	}
	return err
}

func (s *sender) write(b []byte) (written int, err error) {
	for written < len(b) && err == nil {
		if time.Until(s.deadline) < writeTimeout {
			s.deadline = time.Now().Add(writeTimeout + deadlineSlack)
			_ = http.NewResponseController(s.w).SetWriteDeadline(s.deadline) // a writer that has none, such as a recorder, still works
		}
		var n int
		n, err = s.w.Write(b[written:min(len(b), written+writeSize)])
		written += n
	}
	return written, err
}

// allowIdle lifts the write deadline if it could pass within period. HTTP/2 resets
// a stream at its deadline even if nothing is being written.
func (s *sender) allowIdle(period time.Duration) {
	if time.Until(s.deadline)-deadlineSlack < period {
		s.deadline = time.Time{}
		_ = http.NewResponseController(s.w).SetWriteDeadline(s.deadline)
	}
}
