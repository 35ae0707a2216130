package flagpipe

import (
	"log/slog"
	"regexp"
	"time"
)

const (
	remindAfter      = 5 * time.Minute
	maxDistinctFault = 16 // per outage; an error with a request ID in it never repeats
)

// Each connection has a new local port, which does not make a new fault.
var portNumber = regexp.MustCompile(`:\d+`)

// A journal is the loop's logger. It folds the repeats of an outage: 2,000 pods
// that retry every few seconds would bury the one line that matters.
type journal struct {
	*slog.Logger
	outage outage
}

// An outage lasts from the first error until the state is next Valid.
type outage struct {
	began, lastLogged time.Time
	errors            int
	seen              map[string]bool
}

func (j *journal) fault(now time.Time, source string, err error) {
	o := &j.outage
	if o.errors++; o.errors == 1 {
		o.began, o.seen = now, map[string]bool{}
	}
	switch kind := source + " " + portNumber.ReplaceAllString(err.Error(), ""); {
	case !o.seen[kind] && len(o.seen) < maxDistinctFault:
		o.seen[kind], o.lastLogged = true, now
		j.Warn("source failed", "source", source, "error", err)
	case now.Sub(o.lastLogged) >= remindAfter:
		o.lastLogged = now
		j.Warn("still failing", "source", source, "error", err, "errors", o.errors, "for", o.length(now))
	}
}

func (j *journal) cleared(now time.Time) {
	if j.outage.errors > 0 {
		j.Info("fault cleared", "errors", j.outage.errors, "after", j.outage.length(now))
		j.outage = outage{}
	}
}

func (o *outage) length(now time.Time) time.Duration { return now.Sub(o.began).Round(time.Millisecond) }
