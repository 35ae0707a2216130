package server

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/internal/loglimit"
)

var streamProtocols = map[string]string{"/sdk/stream": "fdv2", "/all": "fdv1"}

// An sdkHandler serves the SDKs' port. It finds a request's environment, and
// applies the settings that the environment's relay does not have.
type sdkHandler struct {
	*http.ServeMux
	server *Server

	unknownKeys atomic.Int64
	unsupported map[string]*atomic.Int64 // by route
	logLimit    loglimit.Limiter
}

func newSDKHandler(s *Server) *sdkHandler {
	h := &sdkHandler{ServeMux: http.NewServeMux(), server: s, unsupported: map[string]*atomic.Int64{}}
	for advice, routes := range unsupportedRoutes {
		for _, route := range routes {
			h.unsupported[route] = &atomic.Int64{}
			refuse := func(w http.ResponseWriter, r *http.Request) { h.refuseRoute(w, r, route, advice) }
			h.HandleFunc(route, refuse)
			h.HandleFunc(route+"/", refuse)
		}
	}
	h.HandleFunc("GET /status", s.serveStatus)
	h.HandleFunc("GET /status/{name}", s.serveEnvStatus)
	h.HandleFunc("/", h.serveSDK)
	return h
}

func (h *sdkHandler) environmentOf(r *http.Request) *servedEnv {
	return h.server.roster.Load().byRelay[h.server.router.Handler(r)]
}

func (h *sdkHandler) serveSDK(w http.ResponseWriter, r *http.Request) {
	if key, ok := strings.CutPrefix(r.Header.Get("Authorization"), "api_key "); ok { // as old SDKs send it
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", strings.TrimSpace(key))
	}
	e := h.environmentOf(r)
	if e == nil {
		h.refuseKey(w, r)
		return
	}
	e.clients.Request(r)
	switch protocol := streamProtocols[r.URL.Path]; {
	case protocol != "":
		h.serveStream(w, r, e, protocol)
	case r.Method == http.MethodPost:
		h.serveEvents(w, r, e)
	default:
		servePoll(w, r, e)
	}
}

func (h *sdkHandler) serveStream(w http.ResponseWriter, r *http.Request, e *servedEnv, protocol string) {
	if limit := h.server.cfg.MaxStreamTime; limit > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), streamLifetime(limit))
		defer cancel()
		r = r.WithContext(ctx)
	}
	closed := func() {}
	defer func() { closed() }()
	serveWithHook(e.relay, w, r, func(code int) {
		if code == http.StatusOK {
			closed = e.clients.Stream(r, protocol)
		}
		e.noteRefusal(r, code)
	})
}

// streamLifetime is up to a quarter below limit, so that clients which connected together do not all return together.
func streamLifetime(limit time.Duration) time.Duration { return limit - rand.N(limit/4+1) }

func (h *sdkHandler) serveEvents(w http.ResponseWriter, r *http.Request, e *servedEnv) {
	if h.server.cfg.FilterEventHeaders {
		r = r.Clone(r.Context())
		maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return !describesEvents(name) })
	}
	switch limit := h.server.cfg.MaxEventBytes; {
	case h.server.cfg.RefuseEvents:
		h.logLimit.Log(e.logger, slog.LevelWarn, "events refused: USE_EVENTS is not set", slog.String("client", r.RemoteAddr))
		http.Error(w, "this relay does not forward events: USE_EVENTS is not set", http.StatusServiceUnavailable)
	case limit == 0:
		e.relay.ServeHTTP(w, r)
	default:
		http.MaxBytesHandler(e.relay, limit).ServeHTTP(w, r)
	}
}

func describesEvents(header string) bool {
	return strings.HasPrefix(header, "X-Launchdarkly-") || strings.HasPrefix(header, "Content-") || header == "Authorization" || header == "User-Agent"
}

// servePoll makes every answer vary by key, since the environments share their URLs.
// With a TTL, an HTTP cache may keep the answers to the PHP SDK.
func servePoll(w http.ResponseWriter, r *http.Request, e *servedEnv) {
	forPHP := strings.HasPrefix(r.URL.Path, "/sdk/flags") || strings.HasPrefix(r.URL.Path, "/sdk/segments/")
	serveWithHook(e.relay, w, r, func(code int) {
		e.noteRefusal(r, code)
		w.Header().Set("Vary", strings.Join(append([]string{"Authorization"}, w.Header().Values("Vary")...), ", "))
		if e.ttl > 0 && forPHP && (code == http.StatusOK || code == http.StatusNotModified) {
			w.Header().Del("Cache-Control")
			w.Header().Set("Expires", time.Now().Add(e.ttl).UTC().Format(http.TimeFormat))
		}
	})
}

// noteRefusal leaves out a start and a drain, which refuse everyone, and a peer, which takes no overrides.
func (e *servedEnv) noteRefusal(r *http.Request, code int) {
	denied := code == http.StatusServiceUnavailable || code == http.StatusBadRequest
	if denied && e.hasData() && !strings.HasPrefix(r.URL.Path, "/flagpipe/peer/") {
		e.clients.Refuse(r)
	}
}

func (h *sdkHandler) refuseKey(w http.ResponseWriter, r *http.Request) {
	mayBeRight := r.Header.Get("Authorization") != "" && h.server.roster.Load().mayLackAKey()
	count := func() {
		h.unknownKeys.Add(1)
		h.logLimit.Log(h.server.cfg.Logger, slog.LevelWarn, "request refused: the SDK key is wrong or missing", slog.String("client", r.RemoteAddr))
	}
	if mayBeRight { // most SDKs give up for good at a 401
		count()
		http.Error(w, "the SDK key is wrong, or the relay's own key for its environment is", http.StatusServiceUnavailable)
		return
	}
	serveWithHook(&h.server.router, w, r, func(code int) {
		if code == http.StatusUnauthorized { // and not 404, for a path that no SDK asks
			count()
		}
	})
}
