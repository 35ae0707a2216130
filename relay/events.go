package relay

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"
)

// The limits of one post of events from an SDK.
const (
	maxEventBytes = 16 << 20
	eventTimeout  = 30 * time.Second
)

// serveEvents answers a post as soon as it has read it, so that a slow events host
// holds no client's connection. Its errors are 400 and 503 only, because most other
// statuses, 413 among them, turn an SDK's events off until it restarts.
func (h *Handler) serveEvents(w http.ResponseWriter, r *http.Request) {
	err := h.takeEvents(w, r)
	excess, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		err = fmt.Errorf("a post of events may have %d bytes at most", excess.Limit)
		h.dropEvents(err)
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errStopped):
		unavailable(w, err.Error()) // the SDK's retry may reach another replica
	case errors.Is(err, errQueueFull):
		h.dropEvents(err)
		w.WriteHeader(http.StatusAccepted)
	case err != nil:
		http.Error(w, "the post was cut short", http.StatusBadRequest)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

// takeEvents reads a post, and queues it if there is an events host.
func (h *Handler) takeEvents(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength > maxEventBytes {
		return &http.MaxBytesError{Limit: maxEventBytes}
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(eventTimeout)) // not every writer has one
	body := http.MaxBytesReader(w, r.Body, maxEventBytes)
	if h.eventsHost == nil {
		_, err := io.Copy(io.Discard, body)
		return err
	}
	// SDKs end a flag's debugging by this date, so it follows the events host's clock.
	w.Header().Set("Date", h.eventsHost.now().UTC().Format(http.TimeFormat))
	err := h.eventQueue.add(h.eventsHost.postOf(r), body, h.forwardEvents)
	if errors.Is(err, errQueueFull) {
		_, _ = io.Copy(io.Discard, body) // an SDK that cannot finish its post takes that for a failure
	}
	return err
}

func (h *Handler) dropEvents(why error) {
	h.counters.eventsDropped.Add(1)
	h.log(slog.LevelWarn, "events not forwarded", slog.String("error", why.Error()))
}
