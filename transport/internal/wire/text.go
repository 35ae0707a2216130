package wire

import (
	"log/slog"

	"github.com/flagpipe/flagpipe/internal/redact"
)

// The most bytes kept of a server's own words, and of an error that may hold some.
const (
	maxQuoted = 200
	maxError  = 500
)

// clean is the one way for a server's text to reach a log, an error or the status.
func (s *Session) clean(text string, limit int) string {
	for _, key := range s.target.keys.All() {
		s.target.secrets.Add(key)
	}
	return redact.Cut(s.target.secrets.Mask(text), limit)
}

// Quote makes a server's text fit for a log: short, and without secrets.
func (s *Session) Quote(text string) string { return s.clean(text, maxQuoted) }

// Explain puts the URL before err, and makes its text fit for a log. Explain(nil) is nil.
func (s *Session) Explain(err error) error {
	if err == nil {
		return nil
	}
	return redact.Reword(err, redact.URL(s.target.url.String())+": "+s.clean(err.Error(), maxError))
}

// LogServerError logs the reason in an error event, at a bounded rate.
func (s *Session) LogServerError(log *slog.Logger, reason string) {
	s.target.logLimit.Log(log, slog.LevelWarn, "server reported an error", slog.String("reason", s.Quote(reason)))
}
