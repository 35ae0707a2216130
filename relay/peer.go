package relay

import (
	"net/http"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/protocol"
	"github.com/flagpipe/flagpipe/store"
)

// servePeer gives another replica the data as the upstream sent it: without this relay's
// overrides, and with the upstream's selector and versions. It reads the pipeline and not the
// view, so that replicas which start together in an outage can help each other.
func (h *Handler) servePeer(w http.ResponseWriter, r *http.Request) {
	snapshot, status := h.composite.Current()
	if !holdsData(snapshot) {
		h.refuse(w, r, notReady)
		return
	}
	report := reportOf(snapshot, status)
	report.VersionSum, report.OverriddenAt = snapshot.WithoutOverrides().VersionSum(), snapshot.RelayOverrides().Provenance().OverriddenAt
	if r.Method == http.MethodHead {
		describe(w.Header(), report)
		return
	}
	d, err := h.peerBody.of(snapshot.WithoutOverrides())
	if err != nil {
		unavailable(w, "the data cannot be encoded: "+err.Error())
		return
	}
	describe(w.Header(), report)
	h.sendBody(w, r, d)
}

// keepPeerBodyFor covers replicas that start together. Peers ask seldom, and the
// body is as large as all the data.
const keepPeerBodyFor = 10 * time.Second

// A peerBody is the answer to peers for the snapshot that one last asked for.
type peerBody struct {
	mu       sync.Mutex
	snapshot *store.Snapshot
	document *document
	expiry   *time.Timer
}

func (p *peerBody) of(snapshot *store.Snapshot) (*document, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if snapshot.SameItems(p.snapshot) {
		return p.document, nil
	}
	body, err := protocol.EncodePoll(snapshot.FullWithRelayOverrides())
	if err != nil {
		return nil, err
	}
	p.snapshot, p.document = snapshot, &document{full: true, head: []*chunk{{plain: body}}}
	if p.expiry != nil {
		p.expiry.Stop()
	}
	p.expiry = time.AfterFunc(keepPeerBodyFor, p.forget)
	return p.document, nil
}

func (p *peerBody) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.snapshot, p.document = nil, nil
}
