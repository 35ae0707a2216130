// Package testkit holds what the tests of several packages share.
package testkit

import (
	"log/slog"
	"strings"
	"sync"
)

// Logs keeps what a logger writes. The zero value is ready to use.
type Logs struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a text logger, of every level, that writes to l.
func (l *Logs) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *Logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// With returns the lines that contain part.
func (l *Logs) With(part string) (lines []string) {
	for line := range strings.Lines(l.String()) {
		if strings.Contains(line, part) {
			lines = append(lines, line)
		}
	}
	return lines
}

// Warnings returns the lines of level WARN, then those of level ERROR.
func (l *Logs) Warnings() []string { return append(l.With("level=WARN"), l.With("level=ERROR")...) }
