package plan

import "time"

// maxCacheWait is how long a slow disk may hold up the first source.
const maxCacheWait = 1500 * time.Millisecond

// Begin is the first input. If a cache is loading, the first source waits for it,
// so as to resume from its selector.
func (p *Plan) Begin(now time.Time, cacheLoading bool) {
	p.graceEnd = now.Add(p.cfg.ReadyGrace)
	if cacheLoading {
		p.cacheWaitEnd = now.Add(maxCacheWait)
	} else {
		p.startNext(now)
	}
}

// CacheLoaded says that the cache's data is held.
func (p *Plan) CacheLoaded(now time.Time) {
	p.held = unconfirmed
	if p.graceEnd.IsZero() {
		p.endGrace(now)
	}
	p.CacheDone(now)
}

// CacheDone says that the cache need not be waited for.
func (p *Plan) CacheDone(now time.Time) {
	if !p.cacheWaitEnd.IsZero() {
		p.cacheWaitEnd = time.Time{}
		p.startNext(now)
	}
}

// startNext moves on through the start: each initializer, then the primary.
func (p *Plan) startNext(now time.Time) {
	switch {
	case len(p.initializers) > 0:
		p.switchTo(now, p.initializers[0])
		p.initializers = p.initializers[1:]
	case len(p.synchronizers) == 0 && p.held == fromSource:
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
