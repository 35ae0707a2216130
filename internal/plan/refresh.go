package plan

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
)

const minRefreshGap = time.Second

// A refresh merges calls into rounds. A round begins with an attempt made for the
// calls so far, and goes on through any sources that refuse, until one delivers or
// has a passing fault. Later calls wait for it to end.
type refresh struct {
	askedAt   time.Time // of the first call since an attempt last started
	inRound   bool
	startedAt time.Time // of the last attempt of any round
}

// earliestStart keeps the attempts that calls cause a second apart.
func (r *refresh) earliestStart() time.Time {
	if r.startedAt.IsZero() || !r.inRound && r.askedAt.IsZero() {
		return time.Time{}
	}
	return r.startedAt.Add(minRefreshGap)
}

// starting notes an attempt's start, which serves every call so far.
func (r *refresh) starting(now time.Time) {
	if r.inRound || !r.askedAt.IsZero() {
		*r = refresh{inRound: true, startedAt: now}
	}
}

// Refresh asks for a new attempt. The call has its answer once Status.Vouched or
// Status.Refused is above the ticket.
func (p *Plan) Refresh(now time.Time) (ticket int) {
	if p.refresh.askedAt.IsZero() {
		p.refresh.askedAt = now
		p.emit(Transition{Kind: Refreshing, At: now})
	}
	return p.attempts
}

// refreshAt is when the next round begins. An initializer is left to finish.
func (p *Plan) refreshAt() time.Time {
	if r := &p.refresh; p.fatalErr() != nil || r.askedAt.IsZero() || r.inRound || p.turn.source != nil && p.turn.source.Role == Initializer {
		return time.Time{}
	}
	return p.deferred(deadline.Later(p.refresh.askedAt, p.refresh.earliestStart()), stallLimit)
}

func (p *Plan) beginRound(now time.Time) {
	primary := p.inPlay().first()
	for _, s := range p.all {
		// With the standby in use, the FDv2 routes are known to be missing.
		if s.Standing == Retired && s.Role != Initializer && !s.abandoned && (!s.notFound || !p.standbyInUse()) {
			p.revive(now, s)
		}
	}
	p.inPlay().forgetIntervals()
	p.rejections.waitUntil = time.Time{}
	p.refresh.askedAt, p.refresh.inRound = time.Time{}, true
	p.attempts++ // so that the calls get an answer even if no attempt can start

	switch first := p.inPlay().first(); {
	case first == nil:
		p.refuseRefresh()
	case p.turn.source == nil, first != primary && !now.Before(first.notBefore):
		if p.status.State == Off {
			p.status.LastError = first.LastError
			p.setState(now, Interrupted)
		}
		p.switchTo(now, first)
	default:
		p.carrySilence()
		p.turn.running, p.turn.startAt = false, time.Time{}
	}
}

// refuseRefresh ends the round when there is no source to run. In a fallback the
// calls go on waiting, for the recovery.
func (p *Plan) refuseRefresh() {
	p.refresh.inRound = false
	if !p.fallback.open() {
		p.status.Refused = p.attempts
	}
}

var errDrill = errors.New("a drill, ordered through FallBack")

// FallBack acts as a directive would.
func (p *Plan) FallBack(now time.Time, ttl time.Duration) error {
	switch {
	case !p.canFallBack:
		return errors.New("there is no synchronizer to fall back from")
	case p.status.State == Off:
		return p.status.LastError
	case p.fallback.open():
		p.replaceTTL(now, ttl, errDrill)
	default:
		p.cacheWaitEnd = time.Time{}
		p.fallBack(now, ttl, errDrill)
	}
	return nil
}
