package server

import (
	"net/http"
)

// serveWithHook calls beforeHeaders once, when the status is known and the headers can still be changed.
func serveWithHook(h http.Handler, w http.ResponseWriter, r *http.Request, beforeHeaders func(code int)) {
	hooked := &hookedWriter{ResponseWriter: w, hook: beforeHeaders}
	h.ServeHTTP(hooked, r)
	hooked.callHook(http.StatusOK) // if h wrote nothing, as for HEAD
}

type hookedWriter struct {
	http.ResponseWriter
	hook func(code int) // nil once called
}

func (w *hookedWriter) callHook(code int) {
	if hook := w.hook; hook != nil {
		w.hook = nil
		hook(code)
	}
}

func (w *hookedWriter) WriteHeader(code int) {
	w.callHook(code)
	w.ResponseWriter.WriteHeader(code)
}

func (w *hookedWriter) Write(b []byte) (int, error) {
	w.callHook(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

// Unwrap lets [http.ResponseController] flush and set deadlines.
func (w *hookedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
