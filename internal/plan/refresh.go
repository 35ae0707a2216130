package plan

import (
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

const minRefreshGap = time.Second

// A refresh serves the calls of Refresh in rounds. A round begins with one attempt for all
// the calls so far. If a terminal error retires that source, the round goes on with the
// next. It ends with a delivery or any other error. Later calls wait for the next round.
type refresh struct {
	askedAt   time.Time // the time of the first call that no round serves yet
	inRound   bool
	startedAt time.Time // when a round last started an attempt
}

// earliestStart keeps the attempts that serve Refresh a second apart.
func (r *refresh) earliestStart() time.Time {
	if !r.inRound && r.askedAt.IsZero() {
		return time.Time{}
	}
	return r.startedAt.Add(minRefreshGap)
}

// starting records that an attempt starts. It serves every call so far.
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
		p.emit(Transition{Kind: monitor.Refreshing, At: now})
	}
	return p.sequence
}

// SkipRefreshGap lets the next round begin at once, if the active source is healthy. It is
// for a test's server, which needs no protection. The gap after that round stays.
func (p *Plan) SkipRefreshGap() {
	if p.status.State == Valid {
		p.refresh.startedAt = time.Time{}
	}
}

// refreshAt is when the next round begins. An initializer is left to finish.
func (p *Plan) refreshAt() time.Time {
	r := &p.refresh
	initializing := p.turn.source != nil && p.turn.source.Role == monitor.Initializer
	if r.askedAt.IsZero() || r.inRound || initializing || p.fatalErr() != nil {
		return time.Time{}
	}
	return p.extendedByProgress(deadline.Later(r.askedAt, r.earliestStart()), stallLimit)
}

// beginRefresh revives the retired sources, lifts the waits that Refresh may skip, and
// starts a new attempt: of a revived primary if there is one, or else of the active source.
func (p *Plan) beginRefresh(now time.Time) {
	primary := p.candidates().first()
	// If the standby has been refused too, the 404s do not show that the server lacks FDv2.
	serverLacksFDv2 := p.standbyEnabled() && p.standby.Standing != monitor.Retired
	for _, s := range p.all {
		knownMissing := s.notFound && serverLacksFDv2
		if s.Standing == monitor.Retired && s.Role != monitor.Initializer && !s.abandoned && !knownMissing {
			p.revive(now, s)
		}
	}
	p.candidates().forgetIntervals()
	p.rejections.waitUntil = time.Time{}
	p.refresh.askedAt, p.refresh.inRound = time.Time{}, true
	p.sequence++ // so that the calls get an answer even if no attempt can start

	switch first := p.candidates().first(); {
	case first == nil:
		p.refuseRefresh()
	case p.turn.source == nil, first != primary && !now.Before(first.retryAfterEnd):
		if p.status.State == Off {
			p.status.LastError = first.LastError
			p.setState(now, Interrupted)
		}
		p.switchTo(now, first)
	default:
		p.keepSilenceClock()
		p.turn.running, p.turn.startAt = false, time.Time{}
	}
}

// refuseRefresh ends the round, and fails its calls, because there is no source to run.
// During a fallback the calls wait for the recovery instead.
func (p *Plan) refuseRefresh() {
	p.refresh.inRound = false
	if !p.fallback.active() {
		p.status.Refused = p.sequence
	}
}
