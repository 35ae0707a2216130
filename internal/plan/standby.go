package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
)

// The standby is a synchronizer that reads FDv1. If the synchronizers before it answer
// 404, the server probably has no FDv2, and the standby is enabled. It is disabled again
// when one of them delivers.

// disabled is the standing of a standby that is not needed. The status leaves it out.
const disabled monitor.Standing = "disabled"

// findStandby looks up Config.Standby. The first synchronizer cannot be the standby, since
// no source's 404 would enable it.
func (p *Plan) findStandby() {
	at := slices.IndexFunc(p.synchronizers, func(s *sourceState) bool { return s.Name == p.cfg.Standby })
	if p.cfg.Standby == "" || at < 1 {
		return
	}
	p.standby = p.synchronizers[at]
	p.standby.Role, p.standby.Standing = monitor.FDv1, disabled
	if len(p.fdv1) > 0 { // otherwise FDv1 is turned off, and nothing enables the standby
		p.beforeStandby = p.synchronizers[:at]
	}
	// It goes last, where Status can leave it out.
	p.all = append(slices.DeleteFunc(p.all, func(s *sourceState) bool { return s == p.standby }), p.standby)
}

func (p *Plan) standbyEnabled() bool { return p.standby != nil && p.standby.Standing != disabled }

// enableStandbyIfNeeded enables the standby if a 404 has retired a synchronizer before it,
// and none of the others may have FDv2. A source that has failed with no answer from a server, such
// as a message broker, is no evidence either way.
func (p *Plan) enableStandbyIfNeeded() {
	retiredBy404 := func(s *sourceState) bool { return s.notFound && s.Standing == monitor.Retired }
	mayHaveFDv2 := func(s *sourceState) bool {
		return !retiredBy404(s) && (s.LastError == nil || errors.Is(s.LastError, pipeline.ErrRefused))
	}
	if !p.standbyEnabled() && slices.ContainsFunc(p.beforeStandby, retiredBy404) && !slices.ContainsFunc(p.beforeStandby, mayHaveFDv2) {
		p.standby.Standing = monitor.Available
	}
}

// disableStandbyAfter disables the standby if the source that has delivered is listed before it.
func (p *Plan) disableStandbyAfter(delivered *sourceState) {
	if slices.Contains(p.beforeStandby, delivered) && !p.standby.abandoned {
		p.standby.Standing, p.standby.revivesAt = disabled, time.Time{}
	}
}

// skipMissingFDv2 moves on quietly from a synchronizer that a 404 has just retired, and
// reports whether it did. The first 404 may mean a wrong URL, so it is an ordinary error.
// Later ones only confirm that the server has no FDv2, and leave the state alone.
func (p *Plan) skipMissingFDv2(now time.Time, err error) bool {
	s := p.turn.source
	if !s.notFound || !slices.Contains(p.beforeStandby, s) {
		return false
	}
	anotherGot404 := slices.ContainsFunc(p.all, func(other *sourceState) bool { return other != s && other.notFound })
	if !anotherGot404 && !p.standbyEnabled() {
		return false
	}
	s.setError(err)
	p.enableStandbyIfNeeded()
	next := p.synchronizers.after(s)
	if next == nil {
		return false
	}
	// Retry the retired sources together, so that the standby's stream is closed only once.
	for _, other := range p.beforeStandby {
		if !other.revivesAt.IsZero() {
			other.revivesAt = s.revivesAt
		}
	}
	p.emit(Transition{Kind: FDv2Missing, At: now, Source: next.Name, From: s.Name, Err: s.LastError, Until: s.revivesAt})
	p.activate(now, next)
	return true
}
