package relay

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"time"
)

// A client is dropped once it has taken writeTimeout over writeSize bytes, or over what is left.
const (
	writeTimeout = 30 * time.Second
	writeSize    = 256 << 10
)

// send writes a stream's comment, if any, and the parts, and flushes them.
func (h *Handler) send(w http.ResponseWriter, r *http.Request, comment []byte, parts [][]byte, full bool) error {
	if full {
		h.counters.fullTransfers.Add(1)
	}
	out := pacedWriter{w: w}
	out.write(comment)
	for _, part := range parts {
		out.write(part)
	}
	out.flush()
	h.counters.bytesSent.Add(int64(out.written))
	if errors.Is(out.err, os.ErrDeadlineExceeded) {
		h.counters.slowClients.Add(1)
		h.log(slog.LevelWarn, "client dropped: it stopped reading", slog.String("client", r.RemoteAddr))
	}
	return out.err
}

// A pacedWriter renews the write deadline for every writeSize bytes, so a slow
// link can take a large transfer. After an error it does nothing.
type pacedWriter struct {
	w       http.ResponseWriter
	written int
	err     error
}

func (p *pacedWriter) write(b []byte) {
	for len(b) > 0 && p.err == nil {
		used := p.written % writeSize
		if used == 0 {
			setWriteDeadline(p.w, time.Now().Add(writeTimeout))
		}
		var n int
		n, p.err = p.w.Write(b[:min(len(b), writeSize-used)])
		p.written += n
		b = b[n:]
	}
}

func (p *pacedWriter) flush() {
	if p.err == nil {
		p.err = http.NewResponseController(p.w).Flush()
	}
	if p.err == nil {
		setWriteDeadline(p.w, time.Time{}) // HTTP/2 resets even an idle stream at its deadline
	}
}

func setWriteDeadline(w http.ResponseWriter, deadline time.Time) {
	_ = http.NewResponseController(w).SetWriteDeadline(deadline) // a writer that has none, such as a recorder, still works
}
