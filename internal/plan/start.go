package plan

import (
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/monitor"
)

// maxCacheWait is how long a slow disk may hold up the first source.
const maxCacheWait = 1500 * time.Millisecond

// Begin is the first input. If a cache is loading, the first source waits for it,
// so that it can resume from the cache's selector.
func (p *Plan) Begin(now time.Time, cacheLoading bool) {
	p.graceEnd = now.Add(p.cfg.ReadyGrace)
	if cacheLoading {
		p.cacheWaitEnd = now.Add(maxCacheWait)
	} else {
		p.startNext(now)
	}
}

// CopyLoaded says that data from outside the sources, such as the cache's, is held.
func (p *Plan) CopyLoaded() { p.data = max(p.data, unconfirmed) }

// CacheDone says that the cache need not be waited for.
func (p *Plan) CacheDone(now time.Time) {
	if !p.cacheWaitEnd.IsZero() {
		p.cacheWaitEnd = time.Time{}
		p.startNext(now)
	}
}

// startNext chooses the next initializer or, after the last one, the primary.
func (p *Plan) startNext(now time.Time) {
	switch {
	case len(p.initializers) > 0:
		p.switchTo(now, p.initializers[0])
		p.initializers = p.initializers[1:]
	case len(p.synchronizers) == 0 && p.data == fromSource:
		// With only initializers, their data is final.
		if !p.turn.delivered {
			p.confirm(now)
		}
		p.turn = turn{}
		p.refuseRefresh()
	default:
		p.switchTo(now, p.synchronizers.first())
	}
}

// readyAt is when unconfirmed data makes the pipeline Ready at the latest. It is zero if
// there is no such data, or if readiness waits for a round of backups.
func (p *Plan) readyAt() time.Time {
	if p.status.Ready || p.data == noData || p.backups.delaysReady {
		return time.Time{}
	}
	return p.graceEnd
}

// advanceReadiness makes unconfirmed data Ready when ReadyGrace is over. It does so sooner
// if the start has failed and no backup is about to bring newer data.
func (p *Plan) advanceReadiness(now time.Time) {
	at := p.readyAt()
	if at.IsZero() {
		return
	}
	nothingToWaitFor := p.status.State != Initializing && !p.backups.inRound
	if nothingToWaitFor || deadline.Due(at, now) {
		p.status.Ready = true
		p.emit(Transition{Kind: monitor.ReadyUnconfirmed, At: now})
	}
}
