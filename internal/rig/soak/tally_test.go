package soak

import "sync"

// A happening is something that the soak must have been through for a pass to
// mean anything. Each is counted where it takes effect, not where it is ordered.
type happening string

const (
	connectionReset   happening = "connections reset"
	connectionStalled happening = "connections stalled"
	connectionCut     happening = "connections closed partway through a write"
	pathDied          happening = "connections that died silently"
	responseAborted   happening = "responses aborted in mid-transfer"
	responseEnded     happening = "responses ended cleanly in mid-transfer"
	serverError       happening = "5xx responses"
	headerDirective   happening = "responses with a directive"
	requestHung       happening = "requests never answered"
	http1Request      happening = "HTTP/1.1 requests"
	http2Request      happening = "HTTP/2 requests"
	snapshotChecked   happening = "snapshots checked"
	changeSetApplied  happening = "change sets applied"
	sourceError       happening = "source errors"
	failedOver        happening = "failovers"
	fellBack          happening = "fallbacks"
	recovered         happening = "recoveries"
)

var happenings = []happening{
	connectionReset, connectionStalled, connectionCut, pathDied, responseAborted, responseEnded, serverError,
	headerDirective, requestHung, http1Request, http2Request,
	snapshotChecked, changeSetApplied, sourceError, failedOver, fellBack, recovered,
}

type tally struct {
	mu     sync.Mutex
	counts map[happening]int64
}

func newTally() *tally { return &tally{counts: map[happening]int64{}} }

func (t *tally) add(h happening, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[h] += n
}

func (t *tally) of(h happening) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[h]
}
