// Package deadline works with times whose zero value means "not set".
package deadline

import "time"

// Due reports whether a deadline is set and has come.
func Due(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Earliest returns the first of the deadlines that are set, or zero.
func Earliest(deadlines ...time.Time) (first time.Time) {
	for _, d := range deadlines {
		if !d.IsZero() && (first.IsZero() || d.Before(first)) {
			first = d
		}
	}
	return first
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// An Alarm is a cancellable timer for a select. While it is off C is nil, which
// switches its case off. The zero value is off.
type Alarm struct {
	C     <-chan time.Time
	at    time.Time
	timer *time.Timer
}

// Set arms the alarm for at, or switches it off if at is zero.
func (a *Alarm) Set(at time.Time) {
	if at.Equal(a.at) {
		return
	}
	if a.timer != nil {
		a.timer.Stop()
	}
	*a = Alarm{at: at}
	if !at.IsZero() {
		a.timer = time.NewTimer(time.Until(at))
		a.C = a.timer.C
	}
}

// Stop switches the alarm off. It must follow a receive from C.
func (a *Alarm) Stop() { a.Set(time.Time{}) }
