package server

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flagpipe/flagpipe/internal/statuspage"
)

func (s *Server) adminHandler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		s.writeReadiness(w, s.readiness.ready(s.envs), s.envs)
	})
	if !s.named() {
		mux.Handle("GET /flagz", s.envs[0].statusPage())
		return mux
	}

	var index statuspage.Index
	for _, e := range s.envs {
		index = append(index, e.statusPage())
	}
	mux.Handle("GET /flagz", index)
	mux.Handle("GET /flagz/{name}", s.byName(func(w http.ResponseWriter, r *http.Request, e *servedEnv) {
		e.statusPage().ServeHTTP(w, r)
	}))
	mux.Handle("GET /readyz/{name}", s.byName(func(w http.ResponseWriter, _ *http.Request, e *servedEnv) {
		s.writeReadiness(w, e.hasData(), []*servedEnv{e})
	}))
	return mux
}

func (s *Server) byName(serve func(http.ResponseWriter, *http.Request, *servedEnv)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		at := slices.IndexFunc(s.envs, func(e *servedEnv) bool { return e.name == r.PathValue("name") })
		if at < 0 {
			http.Error(w, "there is no such environment: /flagz lists them", http.StatusNotFound)
			return
		}
		serve(w, r, s.envs[at])
	}
}

func (e *servedEnv) statusPage() statuspage.Environment {
	return statuspage.Environment{Composite: e.feed.Composite, Name: e.name, Clients: e.clientReport, KeyFileFault: e.keyFileFault}
}

// writeReadiness gives the verdict, and then a line for each named environment that has no flags.
func (s *Server) writeReadiness(w http.ResponseWriter, ready bool, envs []*servedEnv) {
	code, text := http.StatusServiceUnavailable, "not ready"
	switch {
	case s.stopping.Load():
		text, envs = "not ready: draining", nil
	case ready:
		code, text = http.StatusOK, "ready"
	case len(envs) == 1:
		text, envs = "not ready: "+string(envs[0].feed.Composite.Status().State), nil
	}
	for _, e := range envs {
		if e.name != "" && !e.hasData() {
			text += fmt.Sprintf("\nenvironment %s has no flags: %s", e.name, e.feed.Composite.Status().State)
		}
	}
	statuspage.SetHeaders(w, "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text) // fails only if the client has gone
}
