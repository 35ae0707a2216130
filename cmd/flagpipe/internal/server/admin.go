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
		mux.HandleFunc("GET /flagz", func(w http.ResponseWriter, r *http.Request) { s.serveStatusPage(w, r, s.envs[0]) })
		return mux
	}

	var index statuspage.Index
	for _, e := range s.envs {
		index = append(index, s.statusPage(e))
	}
	mux.HandleFunc("GET /flagz", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("undo") {
			http.Error(w, "name the environment, as in /flagz/NAME?undo=15m", http.StatusBadRequest)
		} else {
			index.ServeHTTP(w, r)
		}
	})
	mux.Handle("GET /flagz/{name}", s.byName(s.serveStatusPage))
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

func (s *Server) statusPage(e *servedEnv) statuspage.Environment {
	return statuspage.Environment{Composite: e.feed.Composite, Name: e.name, Relay: func() statuspage.Relay {
		r := statuspage.Relay{Clients: e.clientReport(), OverridesDir: s.overrides.amiss.Load(), Undo: e.changes.Report()}
		if err := e.keyFileFault(); err != nil {
			r.KeyFileError = err.Error()
		}
		return r
	}}
}

func (s *Server) serveStatusPage(w http.ResponseWriter, r *http.Request, e *servedEnv) {
	if r.URL.Query().Has("undo") {
		e.serveUndo(w, r)
	} else {
		s.statusPage(e).ServeHTTP(w, r)
	}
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
		text, envs = "not ready: "+envs[0].whyNoData(), nil
	}
	for _, e := range envs {
		if e.name != "" && !e.hasData() {
			text += fmt.Sprintf("\nenvironment %s has no flags: %s", e.name, e.whyNoData())
		}
	}
	statuspage.SetHeaders(w, "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text) // fails only if the client has gone
}
