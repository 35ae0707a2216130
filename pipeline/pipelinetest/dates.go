package pipelinetest

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

func makeCopyOld(t *trial) error {
	if t.PublishAt == nil {
		return needs("PublishAt, which only a source of copies needs")
	}
	t.copyDate = time.Now().Add(-5 * time.Hour)
	return nil
}

// keepsDate reads an old copy, a newer one, and then that one again: in the same
// attempt, and in the next. judgeDate sees each result.
func keepsDate(t *trial) error {
	f := t.follow(pipeline.Selector{})
	if err := f.catchUp(); err != nil {
		return fmt.Errorf("with an old copy: %w", err)
	}
	t.copyDate = t.copyDate.Add(2 * time.Hour)
	if t.publish("a") != nil || f.catchUp() != nil {
		return errOtherRule
	}
	if early := t.copyDate.Sub(f.date); early > pipeline.ClockAllowance {
		return fmt.Errorf("a change set is dated %v before the copy that it came from", early.Round(time.Second))
	}
	if f.listen(f.patience()) != nil || f.restart() != nil || f.listen(t.Timeout) != nil {
		return errOtherRule
	}
	return nil
}

func (f *follower) judgeDate(r pipeline.Result) {
	found, copyDate := f.trial.found, f.trial.copyDate
	f.date = cmp.Or(r.ConfirmedAt, r.Data.Provenance.ConfirmedAt)
	if f.date.IsZero() {
		if !copyDate.IsZero() {
			found.add(ruleKeepsDate, errors.New("a change set has no date, so a synchronizer's old copy counts as current, "+
				"and a backup's as never confirmed: set Result.ConfirmedAt, beside a None too"))
		}
		return
	}
	if late := f.date.Sub(copyDate); !copyDate.IsZero() && late > pipeline.ClockAllowance {
		found.add(ruleKeepsDate, fmt.Errorf("a change set is dated %v after the copy that it came from: "+
			"give the time when the server confirmed the data, not when it was stored or read", late.Round(time.Second)))
	}
	if ahead := time.Until(f.date); ahead > pipeline.ClockAllowance {
		found.add(ruleNotAhead, fmt.Errorf("a change set is dated %v ahead, so it counts as never confirmed", ahead.Round(time.Second)))
	}
	if back := f.latestDate.Sub(f.date); back > pipeline.ClockAllowance {
		found.add(ruleNotBack, fmt.Errorf("a change set is dated %v before an earlier one, so it may be passed over", back.Round(time.Second)))
	}
	if f.date.After(f.latestDate) {
		f.latestDate = f.date
	}
}

// judgeRecord checks what an old copy says of itself, beside its date.
func (f *follower) judgeRecord(r pipeline.Result) {
	t, record := f.trial, r.Data.Provenance
	if t.copyDate.IsZero() {
		return
	}
	if record.Trust == pipeline.Firsthand {
		t.found.add(ruleKeepsDate, errors.New("a copy claims to be Firsthand, which only the server is: pass on Provenance.AsCopy"))
	}
	if named := cmp.Or(r.EnvironmentID, record.Environment); t.Environment != "" && r.Data.Intent == pipeline.Full && named != t.Environment {
		t.found.add(ruleKeepsDate, fmt.Errorf("a copy of the environment %q names %q, so another environment would take it: "+
			"set Provenance.Environment", t.Environment, named))
	}
}
