package plan

import (
	"slices"
	"time"
)

// The standby is a synchronizer that reads FDv1, for a server that has no FDv2. It is
// dormant until the synchronizers before it have answered 404, and again once one of
// them delivers.

// dormant is the standing of a standby that is not needed. The status leaves it out.
const dormant Standing = "dormant"

// findStandby needs a source before the standby, whose 404 can wake it.
func (p *Plan) findStandby() {
	at := slices.IndexFunc(p.synchronizers, func(s *sourceState) bool { return s.Name == p.cfg.Standby })
	if p.cfg.Standby == "" || at < 1 {
		return
	}
	p.standby, p.beforeStandby = p.synchronizers[at], p.synchronizers[:at]
	p.standby.Role, p.standby.Standing = FDv1, dormant
	p.all = append(slices.DeleteFunc(p.all, func(s *sourceState) bool { return s == p.standby }), p.standby)
}

func (p *Plan) standbyInUse() bool { return p.standby != nil && p.standby.Standing != dormant }

// wakeStandby makes the standby available if the server seems to lack FDv2. A source
// that failed with no HTTP status, such as a broker's, says nothing either way.
func (p *Plan) wakeStandby() {
	if p.standby == nil || p.standbyInUse() || len(p.fdv1) == 0 {
		return
	}
	notFound := func(s *sourceState) bool { return s.notFound && s.Standing == Retired }
	mayHaveFDv2 := func(s *sourceState) bool { return !notFound(s) && (s.LastError == nil || statusCode(s.LastError) != 0) }
	if slices.ContainsFunc(p.beforeStandby, notFound) && !slices.ContainsFunc(p.beforeStandby, mayHaveFDv2) {
		p.standby.Standing = Available
	}
}

// dismissStandby follows a delivery from s.
func (p *Plan) dismissStandby(s *sourceState) {
	if slices.Contains(p.beforeStandby, s) && !p.standby.abandoned {
		p.standby.Standing, p.standby.revivesAt = dormant, time.Time{}
	}
}

// skipMissingFDv2 moves on from a synchronizer that a 404 has just retired, and reports
// whether it did. Only the first 404 is an error: the rest leave the state alone.
func (p *Plan) skipMissingFDv2(now time.Time, err error) bool {
	s := p.turn.source
	if !s.notFound || !slices.Contains(p.beforeStandby, s) || len(p.fdv1) == 0 {
		return false
	}
	if !p.standbyInUse() && !slices.ContainsFunc(p.all, func(other *sourceState) bool { return other != s && other.notFound }) {
		return false
	}
	s.setError(err)
	p.wakeStandby()
	next := p.synchronizers.after(s)
	if next == nil {
		return false
	}
	if next == p.standby {
		for _, other := range p.beforeStandby {
			if other.notFound && other.Standing == Retired {
				other.revivesAt = s.revivesAt // so that one break in FDv1's stream serves them all
			}
		}
	}
	p.emit(Transition{Kind: FDv2Missing, At: now, Source: next.Name, From: s.Name, Err: s.LastError, Until: s.revivesAt})
	p.choose(now, next)
	return true
}
