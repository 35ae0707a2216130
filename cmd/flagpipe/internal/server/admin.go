package server

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flagpipe/flagpipe/internal/statuspage"
)

func (s *Server) adminHandler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		s.writeReadiness(w, s.readiness.ready(s.envs(), s.startedAt), s.envs())
	})
	if !s.named() {
		mux.HandleFunc("GET /flagz", func(w http.ResponseWriter, r *http.Request) { s.serveStatusPage(w, r, s.envs()[0]) })
		return mux
	}

	mux.HandleFunc("GET /flagz", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("undo") {
			http.Error(w, "name the environment, as in /flagz/NAME?undo=15m", http.StatusBadRequest)
		} else {
			s.index().ServeHTTP(w, r)
		}
	})
	mux.Handle("GET /flagz/{name}", s.byName(s.serveStatusPage))
	mux.Handle("GET /readyz/{name}", s.byName(func(w http.ResponseWriter, _ *http.Request, e *servedEnv) {
		s.writeReadiness(w, e.isReady(), []*servedEnv{e})
	}))
	return mux
}

func (s *Server) byName(serve func(http.ResponseWriter, *http.Request, *servedEnv)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		roster, name := s.roster.Load(), r.PathValue("name")
		if e := roster.named(name); e != nil {
			serve(w, r, e)
		} else if err := roster.failed[name]; err != nil {
			http.Error(w, fmt.Sprintf("not ready: the environment cannot start: %v", err), http.StatusServiceUnavailable)
		} else {
			http.Error(w, "there is no such environment: /flagz lists them", http.StatusNotFound)
		}
	}
}

func (s *Server) index() statuspage.Index {
	roster := s.roster.Load()
	index := statuspage.Index{Failed: roster.failed}
	for _, e := range roster.served {
		index.Served = append(index.Served, s.statusPage(e))
	}
	return index
}

func (s *Server) statusPage(e *servedEnv) statuspage.Environment {
	return statuspage.Environment{Composite: e.feed.Composite, Name: e.name, Relay: func() statuspage.Relay {
		r := statuspage.Relay{Clients: e.clientReport(), OverridesDir: s.overrides.fault.Load(), Undo: e.changes.Report(), BigSegments: e.bigSegments()}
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

// writeReadiness gives the verdict, and then a line for each named environment that is not ready.
func (s *Server) writeReadiness(w http.ResponseWriter, ready bool, envs []*servedEnv) {
	code, text := http.StatusServiceUnavailable, "not ready"
	switch {
	case s.stopping.Load():
		text, envs = "not ready: draining", nil
	case ready:
		code, text = http.StatusOK, "ready"
	case len(envs) == 1:
		text, envs = "not ready: "+envs[0].whyNotReady(), nil
	}
	for _, e := range envs {
		switch {
		case e.name == "":
		case !e.hasData():
			text += fmt.Sprintf("\nenvironment %s has no flags: %s", e.name, e.whyNotReady())
		case e.lacksOverrides():
			text += fmt.Sprintf("\nenvironment %s is not ready: %s", e.name, e.whyNotReady())
		}
	}
	statuspage.WriteText(w, code, text)
}
