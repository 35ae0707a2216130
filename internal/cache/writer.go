package cache

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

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

// After a burst, changes are written at about this rate, within the longest wait.
const (
	burst          = 3
	bytesPerSecond = 200_000
	longestWait    = time.Minute
)

const (
	slowWrite      = 30 * time.Second
	lastWriteLimit = 5 * time.Second
)

var errSlowWrite = fmt.Errorf("the file system has not answered for %v", slowWrite)

// A Disk does the cache's I/O, so that a test can make it hang.
type Disk interface {
	Read(f File, maxAge time.Duration) (pipeline.ChangeSet, error)
	Write(f File, data *store.Snapshot, selector pipeline.Selector, own time.Time) error
}

// OS is the real [Disk].
type OS struct{}

func (OS) Read(f File, maxAge time.Duration) (pipeline.ChangeSet, error) { return f.Read(maxAge) }

func (OS) Write(f File, data *store.Snapshot, selector pipeline.Selector, own time.Time) error {
	return f.Write(data, selector, own)
}

// A Copy is data that the server has confirmed, and the scope that it is written under.
type Copy struct {
	Data  *store.Snapshot
	Scope string
}

// A Writer writes the latest confirmed data, off the loop. A nil one does nothing.
type Writer struct {
	disk         Disk
	path         string
	log          *slog.Logger
	keepSelector bool
	notify       func()        // is told that Failure has changed, and must not block
	wake         chan struct{} // closed by Close
	done         chan struct{} // closed when Run returns

	mu              sync.Mutex
	latest, written Copy
	failure         error

	// Only Run's goroutine touches these.
	triedAt         time.Time
	warnedOfSharing bool
	writes          *rate.Limiter // its rate follows the size of the data
	allowedAt       time.Time     // when writes has a token again
}

// NewWriter returns a writer that waits for [Writer.Run].
func NewWriter(disk Disk, path string, log *slog.Logger, keepSelector bool, notify func()) *Writer {
	nothing := Copy{Data: &store.Snapshot{}}
	return &Writer{
		latest: nothing, written: nothing,
		disk: disk, path: path, log: log, keepSelector: keepSelector, notify: notify,
		wake: make(chan struct{}, 1), done: make(chan struct{}), writes: rate.NewLimiter(rate.Inf, burst),
	}
}

// Holds says what the file has already.
func (w *Writer) Holds(c Copy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest, w.written = c, c
}

// Offer never blocks.
func (w *Writer) Offer(c Copy) {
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

// Failure says why the file lacks the latest data, or is nil.
func (w *Writer) Failure() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

func (w *Writer) setFailure(err error) {
	w.mu.Lock()
	former := w.failure
	w.failure = err
	w.mu.Unlock()
	switch {
	case err != nil && former == nil:
		w.log.Warn("cache not written", "error", err)
	case err == nil && former != nil:
		w.log.Info("cache written again")
	case err == nil:
		return
	}
	w.notify()
}

// Close has the writers write what is left, and waits a short while for that. No Offer may follow.
func Close(writers ...*Writer) {
	writers = slices.DeleteFunc(writers, func(w *Writer) bool { return w == nil })
	for _, w := range writers {
		close(w.wake)
	}
	limit := time.Now().Add(lastWriteLimit)
	for _, w := range writers {
		select {
		case <-w.done:
		case <-time.After(time.Until(limit)):
			w.log.Warn("cache not written at stop: the file system did not answer", "within", lastWriteLimit)
		}
	}
}

// Run writes until [Close].
func (w *Writer) Run() {
	defer close(w.done)
	var next deadline.Alarm
	defer next.Stop()
	for open := true; open; {
		select {
		case _, open = <-w.wake:
		case <-next.C:
			next.Stop()
		}
		if latest, at := w.due(); deadline.Due(at, time.Now()) || !open && !at.IsZero() {
			w.write(latest)
		}
		_, at := w.due()
		next.Set(at)
	}
}

// due returns the latest data and when it should be written, or zero if it has been.
func (w *Writer) due() (Copy, time.Time) {
	w.mu.Lock()
	latest, written := w.latest, w.written
	w.mu.Unlock()
	is, was := latest.Data.Provenance(), written.Data.Provenance()
	switch changed := !latest.Data.SameItems(written.Data) || latest.Scope != written.Scope || is.Environment != was.Environment; {
	case !changed && is.ConfirmedAt.Equal(was.ConfirmedAt):
		return latest, time.Time{}
	case w.Failure() != nil:
		return latest, w.triedAt.Add(retryWriteEvery)
	case changed:
		return latest, deadline.Later(w.triedAt.Add(writeChangesEvery), w.allowedAt)
	default:
		return latest, deadline.Later(w.triedAt, was.ConfirmedAt).Add(writeConfirmationEvery)
	}
}

func (w *Writer) write(c Copy) {
	var selector pipeline.Selector
	if w.keepSelector {
		selector = c.Data.Selector()
	}
	began := time.Now()
	slow := time.AfterFunc(slowWrite, func() { w.setFailure(errSlowWrite) })
	w.mu.Lock()
	former := w.written
	w.mu.Unlock()
	w.warnIfShared(c.Scope, former.Scope)
	err := w.disk.Write(File{Path: w.path, Scope: c.Scope}, c.Data, selector, former.Data.Provenance().ConfirmedAt)
	slow.Stop()
	w.triedAt = time.Now()
	w.setFailure(err)
	if err != nil {
		return
	}
	w.countWrite(began, c.Data)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = c
}

// warnIfShared warns, once, that the file is about to lose another key's flags.
func (w *Writer) warnIfShared(scope, former string) {
	found, exists := scopeIn(w.path)
	if exists && !w.warnedOfSharing && found != (File{Scope: scope}).scope() && found != (File{Scope: former}).scope() {
		w.warnedOfSharing = true
		w.log.Warn("cache replaces one of another SDK key, filter or scope: if a process with that key shares this path, give each a path of its own")
	}
}

// countWrite counts a write against the allowed rate.
func (w *Writer) countWrite(at time.Time, data *store.Snapshot) {
	var size int
	for item := range data.All() {
		size += len(item.Key) + len(item.Object)
	}
	every := min(time.Duration(size)*(time.Second/bytesPerSecond), longestWait)
	w.writes.SetLimitAt(at, rate.Every(every))
	w.writes.AllowN(at, 1)
	w.allowedAt = at.Add(time.Duration((1 - w.writes.TokensAt(at)) * float64(every)))
}
