// Package persist keeps a pipeline's copy of the flags in a database that many processes share.
//
// Until the pipeline has been Valid, the store is read and offered to it. From then on
// the store is written, where [pipeline.Provenance.MayReplace] allows.
package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// Config describes a store.
type Config struct {
	DB       DB
	ReadOnly bool
	Log      *slog.Logger
	// OnAvailable, if set, is told when the database begins or ceases to work. It must not block.
	OnAvailable func(bool)
	// Report, if set, is given the faults in place of the pipeline.
	Report func(context.Context, error)
	// RelayOverrides, if set, returns the overrides of a relay upstream that the database keeps.
	RelayOverrides func(context.Context) (*store.Snapshot, error)
	// GetText, if set, returns an item's stored bytes, for a DB that drops the members it does not know.
	GetText func(pipeline.ItemID) ([]byte, error)
	// LookEvery is how often an idle writer checks the database. The default of a minute suits many writers.
	LookEvery time.Duration
}

// A Store reads and writes a database for one pipeline. Its faults go to [flagpipe.Status.StoreError].
type Store struct {
	cfg      Config
	flags    *flagpipe.Composite
	client   *client
	openedAt time.Time

	wanted, back signal
	firstRead    chan struct{}
	endFirstRead func()

	// Only run touches the fields below.
	updates <-chan flagpipe.Update
	// offeredDate is the date of the last offer that the pipeline took. Data that replaces that
	// copy may inherit the date, which then does not show that the data is as new as the store.
	offeredDate time.Time
	// A database may answer its health check and still refuse writes, so failures in a row are spaced out.
	retry     retry
	answering bool // the last look at the marks worked
	failing   bool
	reported  error
	limit     loglimit.Limiter
}

// New must be called before the pipeline runs.
func New(flags *flagpipe.Composite, cfg Config) *Store {
	flags.ExpectOffers()
	cfg.LookEvery = cmp.Or(cfg.LookEvery, time.Minute)
	if cfg.Report == nil {
		cfg.Report = flags.ReportStore
	}
	s := &Store{
		cfg: cfg, flags: flags, client: &client{db: cfg.DB, returnedLate: make(signal, 1)}, openedAt: time.Now(),
		wanted: make(signal, 1), back: make(signal, 1), firstRead: make(chan struct{}), retry: newRetry(250*time.Millisecond, 25*time.Second, 2),
	}
	s.endFirstRead = sync.OnceFunc(func() { close(s.firstRead) })
	return s
}

// Start begins to watch the pipeline, so that even a short run is seen to have been Valid. The caller
// must then call run, which returns once the pipeline has stopped and its last data is written, or when ctx ends.
func (s *Store) Start(ctx context.Context) (run func()) {
	s.updates = s.flags.WatchConfirmations(ctx)
	return func() { s.run(ctx) }
}

func (s *Store) run(ctx context.Context) {
	r, w := &reader{Store: s}, newWriter(s)
	valid := r.follow(ctx, w)
	s.endFirstRead()
	s.retry.reset()
	switch {
	case !valid:
	case s.cfg.ReadOnly:
		s.tell(ctx, nil, checkOwner(r.owner, s.flags.Snapshot().Provenance()))
	default:
		w.run(ctx)
	}
	for range s.updates { // so that the watch ends with run
	}
}

// FirstRead is closed once the store has been offered to the pipeline, has failed, or is not needed.
func (s *Store) FirstRead() <-chan struct{} { return s.firstRead }

// ReadNow asks for the first read at once. Without it that read waits a second, so as not to slow a healthy start.
func (s *Store) ReadNow() { s.wanted.send() }

// Reconnected says that a database which was away answers again.
func (s *Store) Reconnected() { s.back.send() }

// look reads some marks, and whether the store is initialized.
func (s *Store) look(ctx context.Context, ids ...pipeline.ItemID) (marks items, initialized bool, err error) {
	if marks, err = s.client.get(ctx, ids...); err == nil {
		initialized, err = s.client.isInitialized(ctx)
	}
	s.answering = err == nil
	return marks, initialized, err
}

// tell plans the retry of a failure, and puts it in the log and the status. A refusal
// is shown there too, and does not make the store unavailable.
func (s *Store) tell(ctx context.Context, failure, refusal error) {
	if failure == nil {
		s.retry.reset()
		s.client.timeouts = 0
	} else {
		s.retry.start()
	}
	if s.failing != (failure != nil) && s.cfg.OnAvailable != nil {
		s.cfg.OnAvailable(failure == nil)
	}
	s.failing = failure != nil

	err := refusal
	if errors.Is(failure, errNoAnswer) || errors.Is(failure, errNotKept) || errors.Is(failure, pipeline.ErrOtherEnvironment) {
		err = failure
	} else if failure != nil {
		err = fmt.Errorf("the persistent store failed: %w", failure)
	}
	if fmt.Sprint(err) == fmt.Sprint(s.reported) {
		return
	}
	s.reported = err
	if err != nil {
		s.limit.Log(s.cfg.Log, slog.LevelWarn, "persistent store failing", slog.Any("error", err))
	} else {
		s.limit.Log(s.cfg.Log, slog.LevelInfo, "persistent store fault cleared")
	}
	s.cfg.Report(ctx, err)
}

// A signal has room for one, and its sender never waits.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
