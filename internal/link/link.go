// Package link carries what the loop and an attempt tell each other besides the
// request and the results. It travels in the attempt's context, so it reaches a
// source that a user has wrapped.
package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	// StallLimit is how long a transfer may go without progress.
	StallLimit = time.Minute
	// TransferLimit is how long it may take in all, however steadily it advances.
	TransferLimit = 10 * time.Minute
)

// ErrSelectorRefused is wrapped by the error for a request that the server may
// serve without its selector.
var ErrSelectorRefused = errors.New("the next request goes without the selector")

// ErrRelayNotValid is wrapped by the error for a flagpipe relay's refusal to serve
// what may be older than the data held. Without the selector it would serve that.
var ErrRelayNotValid = errors.New("the relay has no current data: see its own status")

// A Link belongs to one attempt. The loop sets the exported fields before the
// attempt starts, and the source calls the Report methods.
type Link struct {
	// InLoop is false for a source that is run directly, whose reports go nowhere.
	InLoop bool
	// StartTimeout is the configured one.
	StartTimeout time.Duration
	// HeldKey is the key with which the data held was fetched, if a source has reported one.
	HeldKey string
	// Secrets has every key that any of the loop's sources has used.
	Secrets *redact.Secrets
	// SingleRequest forbids a quick retry.
	SingleRequest bool

	mu       sync.Mutex
	reported Report
}

// A Report is what a source has said about its attempt.
type Report struct {
	// FirstProgress and LastProgress are zero if there has been none since the last Take.
	FirstProgress, LastProgress time.Time
	// Interval is the time between a polling source's requests.
	Interval time.Duration
	// Key is the one that the latest result was fetched with, if keys can change.
	Key string
	// KeyChanged means that Key has become another than the data's since the last Take.
	KeyChanged bool
}

type contextKey struct{}

// Into returns a context that carries l.
func (l *Link) Into(ctx context.Context) context.Context {
	return pipeline.WithProgress(context.WithValue(ctx, contextKey{}, l), l.reportProgress)
}

// From returns the attempt's link. It is never nil.
func From(ctx context.Context) *Link {
	if l, ok := ctx.Value(contextKey{}).(*Link); ok {
		return l
	}
	return &Link{}
}

func (l *Link) reportProgress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reported.LastProgress = time.Now()
	if l.reported.FirstProgress.IsZero() {
		l.reported.FirstProgress = l.reported.LastProgress
	}
}

// ReportInterval says that the source polls.
func (l *Link) ReportInterval(interval time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reported.Interval = interval
}

// ReportKey names the key of the results that follow.
func (l *Link) ReportKey(key string, changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reported.Key, l.reported.KeyChanged = key, l.reported.KeyChanged || changed
}

// Take returns the report, and clears what is only news once.
func (l *Link) Take() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	report := l.reported
	l.reported = Report{Interval: report.Interval, Key: report.Key}
	return report
}
