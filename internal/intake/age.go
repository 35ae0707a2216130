package intake

import (
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// ageError is how far two statements of one age may differ: an age is measured a moment
// before the loop reads it.
const ageError = 20 * time.Millisecond

// Trust says when a change set may replace the data held.
type Trust int

const (
	// Always is for the server's own word, which may restore an older state.
	Always Trust = iota
	// IfNotOlder is for data that is passed on with its age.
	IfNotOlder
	// IfEmpty is for a copy that states no age.
	IfEmpty
)

// Dating is what a source says of its change set's age.
type Dating struct {
	Trust Trust
	// ConfirmedAt is zero if it is unknown.
	ConfirmedAt  time.Time
	ServerDigest string
	// tolerance is for a time that was worked out from an age.
	tolerance time.Duration
}

// DatingOf reads a result that has just arrived. A result that states no age is the
// server's own word if its source is live, and a mere copy if not.
func DatingOf(r pipeline.Result, now time.Time, live bool) Dating {
	d := Dating{Trust: IfNotOlder, ConfirmedAt: r.ConfirmedAt, ServerDigest: r.ServerDigest}
	switch {
	case !r.ConfirmedAt.IsZero(), r.Age < 0:
	case r.Age > 0:
		d.ConfirmedAt, d.tolerance = now.Add(-r.Age), min(ageError, r.Age/1000)
	case live:
		d.Trust, d.ConfirmedAt = Always, now
	}
	if d.ConfirmedAt.After(now) { // a wrong clock's date would beat all data until then
		d.ConfirmedAt = time.Time{}
	}
	if d.ConfirmedAt.IsZero() && !live {
		d.Trust = IfEmpty
	}
	return d
}

// wouldGoBack reports whether next, dated so, may undo a change in the data held. Older
// data cannot if it is the same, or differs only in a relay's overrides.
func (in *Intake) wouldGoBack(d Dating, next *store.Snapshot) bool {
	switch {
	case d.Trust == Always, !d.ConfirmedAt.Add(d.tolerance).Before(in.ConfirmedAt):
		return false
	case d.ServerDigest != "" && (d.ServerDigest == in.ServerDigest || d.ServerDigest == in.Data.Digest()):
		return false
	default:
		return len(next.Diff(in.Data)) > 0
	}
}

// confirmedAfter is the data's time once a change set so dated is applied. If that is
// older, the server's data is the same as before, and keeps its later time.
func (in *Intake) confirmedAfter(d Dating) time.Time {
	if d.Trust == Always {
		return d.ConfirmedAt
	}
	return deadline.Later(d.ConfirmedAt, in.ConfirmedAt)
}

// PassedOverError is the error for a change set that may be older than the data held.
type PassedOverError struct{ held, offered time.Time }

func (e *PassedOverError) Error() string {
	if e.offered.IsZero() {
		return "its data has no time of confirmation, so " + pipeline.ErrBehind.Error()
	}
	return fmt.Sprintf("its data was confirmed %v before the data held, so %v", e.held.Sub(e.offered).Round(time.Millisecond), pipeline.ErrBehind)
}

func (e *PassedOverError) Unwrap() error { return pipeline.ErrBehind }
