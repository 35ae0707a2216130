// Package loglimit bounds the rate of log lines that someone else can cause.
package loglimit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Each message may be logged Burst times at once, and then once every refill.
const (
	Burst  = 20
	refill = time.Minute
)

// A Limiter keeps an allowance for each message, which must be a constant. The
// zero value is ready to use, and it is safe for concurrent use.
type Limiter struct {
	mu         sync.Mutex
	allowances map[string]*allowance
}

type allowance struct {
	lines      *rate.Limiter
	suppressed int
}

// Log writes the line if its message has allowance left. The first line after
// any that were dropped says how many.
func (l *Limiter) Log(log *slog.Logger, level slog.Level, message string, attrs ...slog.Attr) {
	ctx := context.Background()
	if !log.Enabled(ctx, level) {
		return
	}
	suppressed, allowed := l.take(message)
	if !allowed {
		return
	}
	if suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", suppressed))
	}
	log.LogAttrs(ctx, level, message, attrs...)
}

func (l *Limiter) take(message string) (suppressed int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.allowances == nil {
		l.allowances = map[string]*allowance{}
	}
	a := l.allowances[message]
	if a == nil {
		a = &allowance{lines: rate.NewLimiter(rate.Every(refill), Burst)}
		l.allowances[message] = a
	}
	if !a.lines.Allow() {
		a.suppressed++
		return 0, false
	}
	suppressed, a.suppressed = a.suppressed, 0
	return suppressed, true
}
