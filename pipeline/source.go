// Package pipeline holds the contracts between flagpipe's loop and the code
// that plugs into it: a [Source] delivers flag data, and a [Stage] inspects or
// rewrites it on its way to the store.
//
// It imports only the standard library, so a transport that depends on it
// takes on nothing else.
package pipeline

import (
	"context"
	"log/slog"
	"time"
)

// A Source delivers flag data. One call of Run is an attempt. Reconnecting,
// backoff and the channel belong to the loop, which never runs two attempts at
// once.
type Source interface {
	// Name identifies the source in logs, status and metrics.
	Name() string

	// Run sends results to out, and blocks for as long as it is healthy. It
	// returns soon after ctx ends, with its connections closed. It never closes
	// out, and sends nothing once it has returned.
	//
	// Returning nil after delivering is an orderly end. After that, or an
	// error, Run is called again; see [Terminal] and [RetryAfter].
	Run(ctx context.Context, req Request, out chan<- Result) error
}

// A Request is what the loop tells a source at the start of an attempt.
type Request struct {
	// Selector names the data that a [Partial] would build on. A source that cannot
	// resume from it starts with a [Full].
	Selector Selector
	// Logger is tagged with the source's name. The loop never leaves it nil.
	Logger *slog.Logger

	// ConfirmedAt is when the server last vouched for the data held, or zero.
	ConfirmedAt time.Time
	// EnvironmentID names the environment of the data held, if that is known.
	EnvironmentID string
	// StartTimeout is how long the loop was configured to wait for the first result.
	StartTimeout time.Duration
	// Refresh means that a caller asked for this attempt, and may ask again in a
	// second. Make one request, with no quick retry.
	Refresh bool
	// OneOff means that the source is an initializer or a backup, so only its first data is wanted.
	OneOff bool
	// Alone means that the source is the only synchronizer, with no initializer or FDv1
	// source, so nothing else can speak for a server.
	Alone bool
	// Overrides means that the source's items will be laid over the server's. An operator
	// relies on them at once, so report an item that can serve no value as an error.
	// A first set that comes beside an error applies, but fails readiness probes.
	Overrides bool
	// OverridesHeld means that some are in force, so what looks like half a save must not lift them.
	OverridesHeld bool
}

// A Result is one message from a source. Its fields may be combined: the data
// is applied first, then the error and the directive take effect.
type Result struct {
	// Data is handed over: the source does not touch it, or its bytes, again.
	Data *ChangeSet
	// Err is an interruption that the source is riding out, or the cause beside
	// a directive.
	Err error
	// Fallback is the server's order to use FDv1.
	Fallback *Directive

	// EnvironmentID, beside Data, names the environment for which the server has accepted
	// the SDK key. From a backup it is only the copy's [Provenance.Environment].
	EnvironmentID string
	// ConfirmedAt, beside Data, sets its [Provenance.ConfirmedAt]. A source of copies must give
	// one, and should name its [Provenance.Environment] too, or any environment will take the copy.
	// Without a date, a synchronizer is believed as the server itself is.
	ConfirmedAt time.Time
	// CutOff, beside Data, says why the source's own upstream is not confirming it. The data
	// is applied and is enough to be Ready, but the state is Interrupted.
	CutOff error

	// OnApplied, if set, is called on the loop once Data has been applied, and must not
	// block. It is for a source that must know, such as one that acknowledges a message.
	OnApplied func()
	// KeyRefused, beside OnApplied, says why the source goes on with its former SDK key.
	// The status shows it until the next result that has OnApplied.
	KeyRefused error
}

// A Directive is the server's order to fall back to FDv1.
type Directive struct {
	// TTL is as the server sent it, and zero if absent or unreadable. The loop
	// replaces one that is out of range.
	TTL time.Duration
}

// NewSource makes a [Source] of a function.
func NewSource(name string, run func(context.Context, Request, chan<- Result) error) Source {
	return &funcSource{name: name, run: run}
}

type funcSource struct {
	name string
	run  func(context.Context, Request, chan<- Result) error
}

func (s *funcSource) Name() string { return s.name }

func (s *funcSource) Run(ctx context.Context, req Request, out chan<- Result) error {
	return s.run(ctx, req, out)
}

// Send sends r to out, or returns ctx's error once ctx has ended. A bare
// channel send would block for good when the loop detaches the source.
func Send(ctx context.Context, out chan<- Result, r Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case out <- r:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Progress tells the loop that a transfer is advancing, which defers its
// deadlines for 10 minutes at most. Call it with Run's context as data arrives,
// and not for a heartbeat. It is cheap, never blocks, and is safe for concurrent use.
func Progress(ctx context.Context) {
	if report, ok := ctx.Value(progressKey{}).(func()); ok {
		report()
	}
}

// WithProgress returns a context in which [Progress] calls report. The loop uses
// it, and so may a source's test.
func WithProgress(ctx context.Context, report func()) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

type progressKey struct{}
