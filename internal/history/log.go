package history

import (
	"log/slog"
	"regexp"
	"time"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/monitor"
)

const (
	remindAfter       = 5 * time.Minute
	maxDistinctFaults = 16 // per outage; an error with a request ID in it never repeats
)

var portNumber = regexp.MustCompile(`:\d+`)

// faultOf is equal for repeats of one fault. A connection's new local port does
// not make a new one.
func faultOf(source string, err error) string {
	return source + " " + portNumber.ReplaceAllString(err.Error(), "")
}

// A Log writes the plan's transitions as log lines. It folds the repeats of an outage:
// 2,000 pods that retry every few seconds would bury the one line that matters.
type Log struct {
	Logger *slog.Logger

	limit  loglimit.Limiter
	outage outage
}

// An outage lasts from the first error until the state is next Valid.
type outage struct {
	began, lastLogged time.Time
	errors            int
	seen              map[string]bool
}

func (o *outage) length(now time.Time) time.Duration { return now.Sub(o.began).Round(time.Millisecond) }

// Transition writes the line for t, if it has one.
func (l *Log) Transition(t plan.Transition) {
	source, cause := slog.String("source", t.Source), slog.Any("error", t.Err)
	from, to := slog.String("from", t.From), slog.String("to", t.Source)
	role, recoversAt := slog.String("role", string(t.Role)), slog.Time("recovers_at", t.Until)
	switch t.Kind {
	case plan.AttemptStarted:
		l.line(t, slog.LevelDebug, "source starting", source, role)
	case plan.BackingOff:
		l.line(t, slog.LevelDebug, "source restarts after a delay", source, slog.Duration("delay", t.Until.Sub(t.At)))
	case plan.Delivering:
		l.line(t, slog.LevelInfo, "source delivering", source, role)
	case monitor.Failed:
		l.fault(t)
	case monitor.BecameReady, monitor.BecameValid:
		l.cleared(t)
	case monitor.ReadyUnconfirmed:
		l.line(t, slog.LevelWarn, "ready on unconfirmed data")
	case monitor.SourceRetired:
		l.line(t, slog.LevelError, "source retired", source, cause)
	case monitor.SourceRevived:
		l.line(t, slog.LevelInfo, "retired source will be tried again", source)
	case monitor.FailedOver:
		l.line(t, slog.LevelWarn, "failing over", from, to, cause)
	case monitor.Returned:
		l.line(t, slog.LevelInfo, "returning to the primary", from, to)
	case plan.InitializationEnded:
		l.line(t, slog.LevelInfo, "directive ends initialization", source)
	case monitor.FellBack:
		attrs := []slog.Attr{slog.String("source", t.From), slog.Duration("ttl", t.Until.Sub(t.At)), recoversAt}
		if t.Err != nil {
			attrs = append(attrs, slog.Any("cause", t.Err))
		}
		l.line(t, slog.LevelWarn, "falling back to FDv1", attrs...)
	case monitor.TTLReplaced:
		l.line(t, slog.LevelDebug, "fallback TTL replaced", source, recoversAt)
	case monitor.RecoveryDeferred:
		l.line(t, slog.LevelWarn, "recovery waits for FDv1 to deliver", source, recoversAt)
	case plan.FDv2Missing:
		l.line(t, slog.LevelInfo, "the server has no FDv2 route", from, to, slog.Time("retries_at", t.Until))
	case monitor.Recovered:
		l.line(t, slog.LevelInfo, "recovering to FDv2", slog.String("cause", "the fallback's TTL is up"))
	case plan.AwaitingRecovery:
		l.line(t, slog.LevelWarn, "no FDv1 source to run; waiting for recovery", recoversAt)
	case plan.AwaitingRevival:
		l.line(t, slog.LevelWarn, "every source is retired; waiting to retry", slog.Time("retries_at", t.Until))
	case monitor.Exhausted:
		l.line(t, slog.LevelError, "no source is left", cause)
	case monitor.Refreshing:
		l.line(t, slog.LevelDebug, "refresh asked for")
	case plan.CacheLate:
		l.Logger.Warn("cache not read yet: the file system does not answer; starting without it")
	case plan.BackupFailed:
		l.line(t, slog.LevelWarn, "backup gave no data", source, cause)
	case monitor.Stopped:
		l.line(t, slog.LevelDebug, "stopped")
	}
}

func (l *Log) line(t plan.Transition, level slog.Level, message string, attrs ...slog.Attr) {
	kind, _ := publicKind(t.Kind)
	l.Event(kind, level, message, attrs...)
}

// Event ends a line with its kind, by which a handler can tell it from other lines.
func (l *Log) Event(kind monitor.EventKind, level slog.Level, message string, attrs ...slog.Attr) {
	l.Line(level, message, append(attrs, slog.Any("event", kind))...)
}

// Line writes a line at a bounded rate.
func (l *Log) Line(level slog.Level, message string, attrs ...slog.Attr) {
	l.limit.Log(l.Logger, level, message, attrs...)
}

func (l *Log) fault(t plan.Transition) {
	o := &l.outage
	o.errors++
	if o.errors == 1 {
		o.began, o.seen = t.At, map[string]bool{}
	}
	source, cause := slog.String("source", t.Source), slog.Any("error", t.Err)
	switch fault := faultOf(t.Source, t.Err); {
	case !o.seen[fault] && len(o.seen) < maxDistinctFaults:
		o.seen[fault], o.lastLogged = true, t.At
		l.line(t, slog.LevelWarn, "source failed", source, cause)
	case t.At.Sub(o.lastLogged) >= remindAfter:
		o.lastLogged = t.At
		l.line(t, slog.LevelWarn, "still failing", source, cause, slog.Int("errors", o.errors), slog.Duration("for", o.length(t.At)))
	}
}

func (l *Log) cleared(t plan.Transition) {
	if o := &l.outage; o.errors > 0 {
		l.line(t, slog.LevelInfo, "fault cleared", slog.Int("errors", o.errors), slog.Duration("after", o.length(t.At)))
		l.outage = outage{}
	}
}
