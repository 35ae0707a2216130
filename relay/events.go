package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// The limits of one post of events.
const (
	maxEventBytes = 16 << 20
	eventTimeout  = 30 * time.Second
)

func (h *Handler) eventsHandler(cfg Config) (http.Handler, error) {
	if cfg.EventsURL == "" {
		return limitEvents(http.HandlerFunc(discardEvents)), nil
	}
	upstream, err := url.Parse(strings.TrimSpace(cfg.EventsURL))
	if err != nil || upstream.Scheme != "http" && upstream.Scheme != "https" || upstream.Hostname() == "" {
		return nil, errors.New("relay: the events URL is not valid: write it as https://host[:port][/path]")
	}
	return limitEvents(&httputil.ReverseProxy{
		Transport: cfg.EventsTransport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.Out.Header.Set("Authorization", h.keys.Load().upstream)
			r.Out.Header.Del("Upgrade") // a tunnel would carry the upstream's key past the limits
		},
		ModifyResponse: h.checkEventsResponse,
		ErrorHandler:   h.eventsFailed,
		ErrorLog:       slog.NewLogLogger(h.logger.Handler(), slog.LevelDebug),
	}), nil
}

func limitEvents(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > maxEventBytes {
			eventsTooLarge(w)
			return
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(eventTimeout)) // not every writer has one
		ctx, cancel := context.WithTimeout(r.Context(), eventTimeout)
		defer cancel()
		http.MaxBytesHandler(next, maxEventBytes).ServeHTTP(w, r.WithContext(ctx))
	})
}

func discardEvents(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); isTooLarge(err) {
		eventsTooLarge(w)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

// checkEventsResponse passes on the status and the date, by which SDKs end a
// flag's debugging. The rest could hold a directive, or echo the upstream's key.
func (h *Handler) checkEventsResponse(resp *http.Response) error {
	switch code := resp.StatusCode; {
	case code/100 == 2:
	case code/100 == 5, code == http.StatusBadRequest, code == http.StatusRequestTimeout,
		code == http.StatusRequestEntityTooLarge, code == http.StatusTooManyRequests:
		h.countEventFailure(statusError(code))
	default: // any other 4xx turns an SDK's events off until it restarts, and a redirect would take it past the relay
		return statusError(code)
	}
	_ = resp.Body.Close()
	kept := http.Header{}
	for _, name := range []string{"Date", "Retry-After"} {
		if value := resp.Header.Get(name); value != "" {
			kept.Set(name, value)
		}
	}
	resp.Header, resp.Trailer, resp.Body, resp.ContentLength = kept, nil, http.NoBody, 0
	return nil
}

func statusError(code int) error {
	return fmt.Errorf("the upstream answered %d %s", code, http.StatusText(code))
}

func (h *Handler) eventsFailed(w http.ResponseWriter, _ *http.Request, err error) {
	if isTooLarge(err) {
		eventsTooLarge(w)
		return
	}
	h.countEventFailure(err)
	unavailable(w, "the upstream did not take the events")
}

func (h *Handler) countEventFailure(err error) {
	h.counters.eventFailures.Add(1)
	h.log(slog.LevelWarn, "events not forwarded", slog.String("error", err.Error()))
}

func isTooLarge(err error) bool {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	return tooLarge
}

func eventsTooLarge(w http.ResponseWriter) {
	http.Error(w, fmt.Sprintf("a post of events may have %d MiB at most", maxEventBytes>>20), http.StatusRequestEntityTooLarge)
}
