package relay

import (
	"log/slog"
	"net/http"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/internal/redact"
)

type refusal int

const (
	wrongKey refusal = iota
	wrongFilter
	notReady
	lacksOverride
	cutOff
	unknownSelector
	tooManyStreams
	draining
	refusalCount
)

// A refusal that is part of starting or stopping is no cause for a warning.
var refusals = [refusalCount]struct {
	message string
	level   slog.Level
}{
	wrongKey:        {"the SDK key is wrong or missing", slog.LevelWarn},
	wrongFilter:     {"the relay holds the flags of another payload filter", slog.LevelWarn},
	notReady:        {"the relay has no data yet", slog.LevelDebug},
	lacksOverride:   {"the overrides have a mistake and no set is kept, and the client may hold one that the relay lacks", slog.LevelWarn},
	cutOff:          {"the relay is cut off, and the balancer looks for one that is not", slog.LevelDebug},
	unknownSelector: {"the client may have newer data than the relay, whose upstream has yet to confirm its own", slog.LevelWarn},
	tooManyStreams:  {"the relay has reached its limit of streams", slog.LevelWarn},
	draining:        {"the relay is shutting down", slog.LevelDebug},
}

// refuse answers 503 unless the client is at fault, because SDKs give up for good after most 4xx.
func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, why refusal) {
	h.counters.refusals[why].Add(1)
	message := refusals[why].message
	h.log(refusals[why].level, "request refused: "+message, slog.String("client", r.RemoteAddr), slog.String("route", redact.Cut(r.URL.Path, 100)))
	switch why {
	case wrongKey:
		http.Error(w, message, http.StatusUnauthorized)
		return
	case wrongFilter:
		http.Error(w, message, http.StatusBadRequest) // which SDKs retry
		return
	}
	report := freshness.Report{CutOff: true}
	if v := h.view.Load(); v != nil {
		report = v.report
		report.CutOff = report.CutOff || why == unknownSelector
	}
	report.SetHeader(w.Header()) // tells a flagpipe client that its selector is not at fault

	w.Header().Set("Connection", "close") // so that the retry may reach another replica
	unavailable(w, message)
}

const retryAfterSeconds = "1"

func unavailable(w http.ResponseWriter, message string) {
	w.Header().Set("Retry-After", retryAfterSeconds)
	http.Error(w, message, http.StatusServiceUnavailable)
}

// log is for lines that clients can cause, so their rate is limited.
func (h *Handler) log(level slog.Level, message string, attrs ...slog.Attr) {
	h.logLimit.Log(h.logger, level, message, attrs...)
}
