// Package loglimit bounds the rate of log lines that someone else can cause.
package loglimit

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Each message may be logged Burst times at once, and then once every Refill.
const (
	Burst  = 20
	Refill = time.Minute
)

// A Limiter keeps an allowance for each message, which must be a constant. The
// zero value is ready to use, and it is safe for concurrent use.
type Limiter struct {
	mu         sync.Mutex
	allowances map[string]allowance
}

type allowance struct {
	fullAt     time.Time // when the whole burst is available again
	suppressed int
}

// Log writes the line if its message has allowance left. The first line after
// any that were dropped says how many.
func (l *Limiter) Log(log *slog.Logger, level slog.Level, message string, attrs ...slog.Attr) {
	ctx := context.Background()
	if !log.Enabled(ctx, level) {
		return
	}
	suppressed, allowed := l.take(message, time.Now())
	if !allowed {
		return
	}
	if suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", suppressed))
	}
	log.LogAttrs(ctx, level, message, attrs...)
}

func (l *Limiter) take(message string, now time.Time) (suppressed int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.allowances == nil {
		l.allowances = map[string]allowance{}
	}
	a := l.allowances[message]
	if a.fullAt.Before(now) {
		a.fullAt = now
	}
	if a.fullAt.Sub(now) > (Burst-1)*Refill {
		a.suppressed++
		l.allowances[message] = a
		return 0, false
	}
	l.allowances[message] = allowance{fullAt: a.fullAt.Add(Refill)}
	return a.suppressed, true
}
