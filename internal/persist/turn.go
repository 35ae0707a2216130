package persist

import (
	"context"
	"errors"
	"time"
)

// Writers take turns. A process claims the turn by raising a mark from the value that it
// read before the items, so it wins only if nobody has written since.
const (
	// turnPoll is how often a writer that waits looks again.
	turnPoll = 200 * time.Millisecond
	// A turn that has not been renewed for turnPatience is taken over.
	turnPatience, turnRenewal = 10 * time.Second, 3 * time.Second
)

var errNotOurTurn = errors.New("another process is writing the store")

// A turn is the mark's value, and since when this process has known it.
type turn struct {
	value int
	since time.Time
	ours  bool
}

// see reports whether another process is writing.
func (t *turn) see(value int) (busy bool) {
	value = max(value, 0)
	if value != t.value {
		*t = turn{value: value, since: time.Now()}
	}
	return value%2 == 1 && !t.ours && time.Since(t.since) < turnPatience
}

// end is the mark's value once the turn that is under way, or else the next, is over.
func (t *turn) end() int { return (t.value | 1) + 1 }

// holdTurn claims the turn, or renews it if that is due.
func (w *writer) holdTurn(ctx context.Context) error {
	if w.turn.ours && time.Since(w.turn.since) < turnRenewal {
		return nil
	}
	next := (w.turn.value + 1) | 1
	accepted, err := w.client.upsert(ctx, mark(turnID, next))
	if err != nil {
		return err
	}
	stored, err := w.client.get(ctx, turnID)
	switch {
	case err != nil:
		return err
	case stored[turnID].Version < next:
		return errNotKept
	case !accepted:
		return errNotOurTurn
	}
	w.agreeTo(next + 1)
	w.turn = turn{value: next, since: time.Now(), ours: true}
	return nil
}

// agreeTo carries the last whole comparison over this process's own turn, if nobody else has written since.
func (w *writer) agreeTo(end int) {
	if w.turn.value <= w.agreed.turn {
		w.agreed.turn = end
	}
}

func (w *writer) endTurn(ctx context.Context) error {
	if !w.turn.ours {
		return nil
	}
	_, err := w.client.upsert(ctx, mark(turnID, w.turn.end()))
	w.turn.ours = err != nil
	return err
}
