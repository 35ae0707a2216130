package plan

import (
	"slices"
	"time"
)

// The standby is an FDv1 source for a server that has no FDv2. It is the last
// synchronizer from when all the others have been retired by a 404 until one of
// them delivers, and is not listed otherwise.

func (p *Plan) standbyInUse() bool { return slices.Contains(p.synchronizers, p.standby) }

// skipMissingFDv2 moves on from a synchronizer that has just been retired, with no
// change of state, if its 404 is not the first and so is no news. It reports
// whether it did.
func (p *Plan) skipMissingFDv2(now time.Time, err error) bool {
	s := p.turn.source
	if p.standby == nil || s.Role != Synchronizer || !s.notFound {
		return false
	}
	if !slices.ContainsFunc(p.all, func(other *sourceState) bool { return other != s && other.notFound }) && !p.standbyInUse() {
		return false
	}
	hasFDv2 := func(s *sourceState) bool { return s.Standing != Retired || !s.notFound }
	if !p.standbyInUse() && !slices.ContainsFunc(p.synchronizers, hasFDv2) && !p.standby.abandoned {
		p.standby.Standing, p.standby.revivesAt = Available, time.Time{}
		p.synchronizers, p.all = append(p.synchronizers, p.standby), append(p.all, p.standby)
	}
	next := p.synchronizers.after(s)
	if next == nil {
		return false
	}
	if next == p.standby {
		for _, other := range p.synchronizers {
			if other.notFound && other.Standing == Retired {
				other.revivesAt = s.revivesAt // so that one break in FDv1's stream serves them all
			}
		}
	}
	s.setError(err)
	p.emit(Transition{Kind: FDv2Missing, At: now, Source: next.Name, From: s.Name, Err: s.LastError, Until: s.revivesAt})
	p.choose(now, next)
	return true
}

func (p *Plan) dismissStandby() {
	if p.standbyInUse() {
		p.synchronizers, p.all = p.synchronizers[:len(p.synchronizers)-1], p.all[:len(p.all)-1]
	}
}
