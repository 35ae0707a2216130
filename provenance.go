package flagpipe

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

var errNeverConfirmed = errors.New("no server has confirmed its data")

// provenanceOf gives the record of a result's data. doubt says why the source cannot vouch for it, if so.
func (l *loop) provenanceOf(r pipeline.Result, now time.Time) (_ pipeline.Provenance, doubt error) {
	p, attempt := r.Data.Provenance, l.sources.Attempt
	p.Environment, p.Verified = cmp.Or(r.EnvironmentID, p.Environment), r.EnvironmentID != "" && attempt.Role != monitor.Backup
	p.ConfirmedAt = cmp.Or(r.ConfirmedAt, p.ConfirmedAt)

	// An initializer speaks for the server if its data has a selector, or if no other source will follow it.
	live := attempt.Role != monitor.Backup
	if attempt.Role == monitor.Initializer {
		live = isResumable(r.Data) || len(l.cfg.Synchronizers)+len(l.cfg.FDv1) == 0
	}
	isPrimary := attempt.Source <= len(l.cfg.Initializers)
	if live && l.files.standForServer(p.Trust, isPrimary) {
		p.Trust = pipeline.Firsthand
	}
	return l.complete(p, now, live && r.CutOff == nil)
}

func isResumable(set *pipeline.ChangeSet) bool {
	return set.Intent == pipeline.None || set.Selector.State != ""
}

// complete fills in what a source has left to the loop, and checks its clock.
func (l *loop) complete(p pipeline.Provenance, now time.Time, live bool) (_ pipeline.Provenance, doubt error) {
	if held := l.data.Data.Provenance().Environment; p.Environment != held {
		p.Environment = l.mask(p.Environment)
	}
	switch ahead := max(p.ConfirmedAt.Sub(now), p.ReadAt.Sub(now)); {
	case ahead > pipeline.ClockAllowance:
		doubt = fmt.Errorf("its date is %v in the future: check its clock, and this machine's", ahead.Round(time.Second))
	case !p.ConfirmedAt.IsZero() || !p.ReadAt.IsZero():
		p.Trust, p.ConfirmedAt, p.ReadAt, p.LoweredAt = pipeline.Copied, atMost(p.ConfirmedAt, now), atMost(p.ReadAt, now), atMost(p.LoweredAt, now)
		if p.ConfirmedAt.IsZero() {
			return p, errors.New("its data has no time of confirmation")
		}
		return p, nil
	case live && (p.Trust == 0 || p.Trust == pipeline.Firsthand):
		p.Trust, p.ConfirmedAt, p.Traced = pipeline.Firsthand, now, true
		return p, nil
	}
	return pipeline.Provenance{Environment: p.Environment, Filter: p.Filter, Verified: p.Verified, OverriddenAt: p.OverriddenAt, Trust: pipeline.Unconfirmed}, cmp.Or(doubt, errNeverConfirmed)
}

func atMost(t, limit time.Time) time.Time {
	if t.After(limit) {
		return limit
	}
	return t
}

// explained blames the clock for data that it has made lose.
func explained(err, doubt error) error {
	if errors.Is(err, pipeline.ErrBehind) && doubt != nil && !errors.Is(doubt, errNeverConfirmed) {
		return fmt.Errorf("%w, so %w", doubt, pipeline.ErrBehind)
	}
	return err
}

// A fileRule lets flag files stand for the server in a pipeline that has none. That is one
// whose primary reads a file, and in which nothing but files has delivered.
type fileRule struct{ primaryIsFile, serverHeard bool }

func (f *fileRule) standForServer(stated pipeline.Trust, isPrimary bool) bool {
	isFile := stated == pipeline.Unconfirmed
	f.primaryIsFile, f.serverHeard = f.primaryIsFile || isFile && isPrimary, f.serverHeard || !isFile
	return isFile && f.primaryIsFile && !f.serverHeard
}
