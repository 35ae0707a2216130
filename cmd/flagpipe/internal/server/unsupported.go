package server

import (
	"log/slog"
	"net/http"
)

// unsupportedRoutes are listed by their start, under the advice for whoever asks for them.
var unsupportedRoutes = map[string][]string{
	// Evaluation on the relay, the routes of client-side and mobile SDKs, and a stream that predates segments.
	"run a Relay Proxy for these clients. Its STREAM_URI may be this relay, unless it has big segments, payload filters or AUTO_CONFIG_KEY": {
		"/sdk/evalx", "/sdk/goals", "/eval", "/ping", "/events", "/a", "/msdk", "/meval", "/mping", "/mobile", "/flags",
	},
	// A Relay Proxy asks its own upstream for these.
	"a Relay Proxy that syncs big segments needs LaunchDarkly as its STREAM_URI and BASE_URI": {"/big-segments", "/sdk/big-segments"},
	"a Relay Proxy with AUTO_CONFIG_KEY needs LaunchDarkly as its STREAM_URI":                 {"/relay_auto_config"},
}

// refuseRoute logs only the start of the path, since the rest may describe a user.
func (h *sdkHandler) refuseRoute(w http.ResponseWriter, r *http.Request, route, advice string) {
	message := "flagpipe does not have this route: " + advice
	h.unsupported[route].Add(1)
	logger := h.server.cfg.Logger
	if e := h.environmentOf(r); e != nil {
		logger = e.logger
	}
	h.logLimit.Log(logger, slog.LevelWarn, "request refused: "+message, slog.String("client", r.RemoteAddr), slog.String("route", route))
	http.Error(w, message, http.StatusNotFound)
}
