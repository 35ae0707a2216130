package flagpipe

import "time"

// An alarm is a cancellable timer for a select. While it is off its channel is
// nil, which switches its case off. The zero value is off.
type alarm struct {
	c     <-chan time.Time
	at    time.Time
	timer *time.Timer
}

// set arms the alarm for at, or switches it off if at is zero.
func (a *alarm) set(at time.Time) {
	if at.Equal(a.at) {
		return
	}
	if a.timer != nil {
		a.timer.Stop()
	}
	*a = alarm{at: at}
	if !at.IsZero() {
		a.timer = time.NewTimer(time.Until(at))
		a.c = a.timer.C
	}
}

// rang must follow a receive from c.
func (a *alarm) rang() { *a = alarm{} }

// due reports whether a deadline is set and has come.
func due(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// earlier returns the first of two deadlines, where zero means none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
