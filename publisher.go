package flagpipe

import (
	"sync"
	"sync/atomic"

	"github.com/flagpipe/flagpipe/store"
)

// published is the status and the data that were true together. It never changes.
type published struct {
	status           Status
	data             *store.Snapshot
	transitions      int // how many the history had taken
	backlog          backlog
	vouched, refused int // what answers a call of Refresh
}

// The publisher is where the loop puts its results, and all that readers touch.
type publisher struct {
	current   atomic.Pointer[published]
	history   history
	everyItem sharedList
	ready     chan struct{} // closed once current is Ready
	closed    chan struct{} // closed once current is the last

	mu       sync.Mutex // keeps a new watcher's first update in step with its later ones
	watchers map[*watcher]struct{}
	answered chan struct{} // closed when vouched or refused next changes; nil if nobody waits
}

func newPublisher(first *published) *publisher {
	p := &publisher{ready: make(chan struct{}), closed: make(chan struct{}), watchers: map[*watcher]struct{}{}}
	p.current.Store(first)
	return p
}

func (p *publisher) latest() *published { return p.current.Load() }

func (p *publisher) publish(now *published) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.current.Swap(now)
	if now.status.Ready && !before.status.Ready {
		close(p.ready)
	}
	if p.answered != nil && (now.vouched != before.vouched || now.refused != before.refused) {
		close(p.answered)
		p.answered = nil
	}
	if now.data != before.data || now.status.newsSince(&before.status) {
		for w := range p.watchers {
			w.push(now)
		}
	}
}

// answers returns the latest, and a channel that closes when a call of Refresh may
// have its answer.
func (p *publisher) answers() (*published, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answered == nil {
		p.answered = make(chan struct{})
	}
	return p.latest(), p.answered
}

func (p *publisher) close() { close(p.closed) }

func (p *publisher) subscribe(w *watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.sentTransitions = p.latest().transitions
	w.push(p.latest())
	p.watchers[w] = struct{}{}
}

func (p *publisher) unsubscribe(w *watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watchers, w)
}
