package relay

import (
	"context"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe"
)

// Run follows the pipeline until ctx ends, then ends every stream, gives the
// queued events five seconds to go upstream, and returns nil. It does not run the
// pipeline. It may be called once.
func (h *Handler) Run(ctx context.Context) error {
	if h.started.Swap(true) {
		return errors.New("relay: Run was already called")
	}
	defer func() {
		h.view.Store(nil)
		for _, s := range h.streams.close() {
			s.end()
		}
		h.eventQueue.close()
		if h.eventsHost != nil {
			h.eventsHost.closeIdleConnections()
		}
	}()
	heartbeat := time.NewTicker(h.heartbeatInterval)
	defer heartbeat.Stop()

	states := timeline{screen: h.screen}
	updates := h.composite.WatchConfirmations(ctx)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-heartbeat.C:
			if current := h.view.Load(); current != nil {
				h.publish(current)
			}
		case u, open := <-updates:
			if open {
				h.take(&states, u)
			} else {
				updates = nil // the pipeline has stopped, and its last data is served as cut off
			}
		}
	}
}

// take adds an update to the timeline. Data from before the pipeline is Ready,
// such as its cache's, is not served. It is remembered, since a client that
// holds it is not ahead of the relay.
func (h *Handler) take(states *timeline, u flagpipe.Update) {
	if !holdsData(u.Snapshot) {
		return
	}
	previous := states.latest
	latest := states.advance(u.Snapshot)
	if latest != previous {
		h.reportFaults(latest, previous)
	}
	next := &view{state: latest, report: reportOf(u.Snapshot, u.Status), incomplete: u.Status.Overrides.Incomplete}
	switch served := h.view.Load(); {
	case !u.Status.Ready, u.Status.Overrides.Missing:
	case served != nil && served.state == latest && served.report.CutOff == next.report.CutOff:
		h.view.Store(next) // streams hear of a confirmation with the next heartbeat
	default:
		h.publish(next)
	}
}

// publish makes v the view that requests are answered from, and wakes every stream.
func (h *Handler) publish(v *view) {
	next := *v
	next.commentAt, next.sharedComment = time.Now(), next.report.AppendComment(nil)
	h.view.Store(&next)
	h.streams.each((*stream).notify)
}
