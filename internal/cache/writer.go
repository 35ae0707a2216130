package cache

import (
	"log/slog"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// The least time between two writes, by what the second is for.
const (
	writeChangesEvery      = time.Second
	retryWriteEvery        = 30 * time.Second
	writeConfirmationEvery = 5 * time.Minute
)

// Confirmed is data that a source vouched for, and when.
type Confirmed struct {
	Data *store.Snapshot
	At   time.Time
}

// A Writer writes the latest confirmed data, off the loop. A nil one does nothing.
type Writer struct {
	file         File
	log          *slog.Logger
	keepSelector bool
	wake         chan struct{} // closed by Close

	mu     sync.Mutex
	latest Confirmed

	// Only Run's goroutine touches these.
	written Confirmed
	triedAt time.Time
	failing bool
}

// NewWriter returns a writer for a file that holds written, which may be zero.
func NewWriter(file File, log *slog.Logger, keepSelector bool, written Confirmed) *Writer {
	return &Writer{file: file, log: log, keepSelector: keepSelector, wake: make(chan struct{}, 1), latest: written, written: written}
}

// Offer never blocks.
func (w *Writer) Offer(c Confirmed) {
	if w == nil {
		return
	}
	w.mu.Lock()
	w.latest = c
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Close has Run write what is left, and return. No Offer may follow.
func (w *Writer) Close() {
	if w != nil {
		close(w.wake)
	}
}

// Run returns no error, since the cache must never hold up live data.
func (w *Writer) Run() error {
	var next deadline.Alarm
	defer next.Stop()
	for open := true; open; {
		select {
		case _, open = <-w.wake:
		case <-next.C:
			next.Stop()
		}
		w.mu.Lock()
		latest := w.latest
		w.mu.Unlock()

		if at := w.dueAt(latest); deadline.Due(at, time.Now()) || !open && !at.IsZero() {
			w.write(latest)
		}
		next.Set(w.dueAt(latest))
	}
	return nil
}

// dueAt returns when latest should be written, or zero if it has been.
func (w *Writer) dueAt(latest Confirmed) time.Time {
	switch {
	case latest.Data == w.written.Data && latest.At.Equal(w.written.At):
		return time.Time{}
	case w.failing:
		return w.triedAt.Add(retryWriteEvery)
	case latest.Data != w.written.Data:
		return w.triedAt.Add(writeChangesEvery)
	default:
		return deadline.Later(w.triedAt, w.written.At).Add(writeConfirmationEvery)
	}
}

func (w *Writer) write(c Confirmed) {
	var selector pipeline.Selector
	if w.keepSelector {
		selector = c.Data.Selector()
	}
	err := w.file.Write(c.Data, selector, c.At)
	switch {
	case err != nil && !w.failing:
		w.log.Warn("cache not written", "error", err)
	case err == nil && w.failing:
		w.log.Info("cache written again")
	}
	w.triedAt, w.failing = time.Now(), err != nil
	if err == nil {
		w.written = c
	}
}
