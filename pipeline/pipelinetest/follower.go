package pipelinetest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// restartDelay stands for the loop's backoff.
const restartDelay = 20 * time.Millisecond

var errTimedOut = errors.New("the published items had not arrived")

// A follower stands for the loop: it runs the source's attempts, and holds their data.
type follower struct {
	*attempt // the latest
	held
	trial *trial
	label string // marks the goroutines of its attempts

	ended      bool          // the attempt has no more results that count
	lastErr    error         // the source's, since its last data
	date       time.Time     // of the last change set, or zero
	latestDate time.Time     // of all its change sets
	took       time.Duration // the last catchUp
}

// follow starts the first attempt of a follower that holds no items.
func (t *trial) follow(selector pipeline.Selector) *follower {
	f := &follower{trial: t, label: rand.Text()}
	f.held = held{kinds: t.kinds(), items: map[pipeline.ItemID]pipeline.Item{}, selector: selector}
	f.start()
	return f
}

// start begins an attempt that may resume from the data held. The one before must have returned.
func (f *follower) start() {
	req := pipeline.Request{Selector: f.selector, ConfirmedAt: f.latestDate, OneOff: f.trial.OneOff, Logger: slog.New(slog.DiscardHandler)}
	f.attempt, f.ended = startAttempt(f.trial.Source, req, f.label), false
	f.trial.attempts = append(f.trial.attempts, f.attempt)
}

func (f *follower) restart() error {
	if !f.stop() {
		f.trial.found.add(ruleStops, fmt.Errorf("Run had not returned %v after it was cancelled", stopWithin))
		return errOtherRule
	}
	time.Sleep(restartDelay)
	f.start()
	return nil
}

// receive waits for one result, which it applies, or for the end of the attempt. It
// returns the result's change set, if there is one.
func (f *follower) receive(deadline time.Time) (*pipeline.ChangeSet, error) {
	if !time.Now().Before(deadline) { // a source that always has a result ready must not put this off
		return nil, errTimedOut
	}
	if f.ended {
		if err := f.restart(); err != nil {
			return nil, err
		}
	}
	select {
	case r, open := <-f.out:
		if !open {
			f.out = nil // its own rule reports this
			return nil, nil
		}
		f.ended, f.lastErr = f.trial.OneOff && (r.Data != nil || r.Err != nil), cmp.Or(r.Err, r.CutOff)
		if r.Data == nil {
			return nil, nil
		}
		err := f.apply(r.Data)
		f.judgeDate(r)
		f.judgeRecord(r)
		f.judgeLoss(r.Data)
		return r.Data, err
	case <-f.returned:
		f.ended, f.lastErr = true, cmp.Or(f.err, f.lastErr)
		f.judgeEnd(f.err)
		return nil, nil
	case <-time.After(time.Until(deadline)):
		return nil, errTimedOut
	}
}

// nextData runs the source again only where an attempt may end: after an outage, a restore or a burst, or as a backup.
func (f *follower) nextData(deadline time.Time) (*pipeline.ChangeSet, error) {
	for {
		switch set, err := f.receive(deadline); {
		case errors.Is(err, errTimedOut) && f.lastErr != nil:
			return nil, fmt.Errorf("%w after %v; the last error was: %w", err, f.trial.Timeout, f.lastErr)
		case errors.Is(err, errTimedOut):
			return nil, fmt.Errorf("%w after %v", err, f.trial.Timeout)
		case set != nil || err != nil:
			return set, err
		case !f.ended || f.trial.OneOff || f.trial.hadOutage || f.trial.mayReconnect:
		case f.err == nil:
			return nil, errors.New("Run returned before the published items arrived: if it delivers only once, set Fixture.OneOff")
		default:
			return nil, fmt.Errorf("Run failed before the published items arrived: %w", f.err)
		}
	}
}

// catchUp receives until the data held equals what has been published.
func (f *follower) catchUp() error {
	began := time.Now()
	for {
		differences := f.differences(f.trial.published)
		if differences == "" {
			f.took, f.trial.caughtUp = time.Since(began), true
			return nil
		}
		if _, err := f.nextData(began.Add(f.trial.Timeout)); err != nil {
			return fmt.Errorf("%w (%s)", err, differences)
		}
	}
}

// through catches up, and again after each of the changes.
func (f *follower) through(changes []change) error {
	if err := f.catchUp(); err != nil {
		return fmt.Errorf("at the start: %w", err)
	}
	for _, c := range changes {
		if err := c.make(); err != nil {
			return err
		}
		if err := f.catchUp(); err != nil {
			return fmt.Errorf("after %s: %w", c.name, err)
		}
	}
	return nil
}

// listen receives until the source delivers, reports a fault or returns, or for as long as limit.
func (f *follower) listen(limit time.Duration) error {
	for deadline := time.Now().Add(limit); ; {
		set, err := f.receive(deadline)
		if errors.Is(err, errTimedOut) {
			return nil
		}
		if err != nil || set != nil || f.lastErr != nil || f.ended {
			return err
		}
	}
}

// patience is long enough for the source to do again what it did in the last catchUp.
func (f *follower) patience() time.Duration { return 2*f.took + settle }
