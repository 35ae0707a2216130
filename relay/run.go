package relay

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/freshness"
)

// heartbeatEvery is well inside the 60 s after which balancers close an idle connection.
const heartbeatEvery = 15 * time.Second

// Run follows the pipeline until ctx ends, then ends every stream and returns
// nil. It does not run the pipeline. It may be called once.
func (h *Handler) Run(ctx context.Context) error {
	if h.started.Swap(true) {
		return errors.New("relay: Run was already called")
	}
	defer func() {
		h.view.Store(nil)
		for _, s := range h.streams.close() {
			s.end()
		}
	}()
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()

	var states timeline
	updates := h.composite.Watch(ctx)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-heartbeat.C:
			if current := h.view.Load(); current != nil {
				h.publish(*current)
			}
		case u, open := <-updates:
			if !open {
				updates = nil // the pipeline has stopped, and its last data is served as cut off
			} else if u.Status.Ready {
				h.publish(view{
					state:         states.advance(u.Snapshot, u.Changes),
					valid:         u.Status.State == flagpipe.Valid,
					confirmedAt:   u.Status.ConfirmedAt,
					environmentID: u.Status.EnvironmentID,
				})
			}
		}
	}
}

// A view is what requests are answered from. It never changes.
type view struct {
	state         *state
	valid         bool
	confirmedAt   time.Time
	environmentID string
	comment       []byte // the freshness as of publication, for streams
}

func (h *Handler) publish(v view) {
	v.comment = h.freshness(&v).AppendComment(nil)
	h.view.Store(&v)
	h.streams.each((*stream).notify)
}

// freshness asks the pipeline, since a confirmation alone brings no Update. Its
// answer counts only if it is about the same data.
func (h *Handler) freshness(v *view) freshness.Report {
	confirmedAt := h.composite.Status().ConfirmedAt
	if h.composite.Snapshot() != v.state.snapshot {
		confirmedAt = v.confirmedAt
	}
	return freshness.Of(confirmedAt, v.valid)
}

func (h *Handler) describe(header http.Header, v *view) {
	h.freshness(v).SetHeader(header)
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Content-Type-Options", "nosniff")
	if v.environmentID != "" {
		header.Set("X-LD-EnvID", v.environmentID)
	}
}
