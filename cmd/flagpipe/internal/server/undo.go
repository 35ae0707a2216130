package server

import (
	"errors"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/undo"
	"github.com/flagpipe/flagpipe/internal/statuspage"
)

// serveUndo answers ?undo=TIME with a file of overrides. It changes nothing.
func (e *servedEnv) serveUndo(w http.ResponseWriter, r *http.Request) {
	since, err := parseSince(r.URL.Query().Get("undo"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	content, err := e.changes.File(r.Context(), since, undo.ReadInForce(r.Context(), e.overridesPaths))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	statuspage.SetHeaders(w, "application/json")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": fileStem(e.name) + ".json"}))
	_, _ = w.Write(content) //nolint:gosec // it is JSON, and is sent as that
}

func parseSince(text string) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return time.Now().Add(-ago), nil
	}
	// A plus that was not escaped arrives as a space.
	if since, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil {
		return since, nil
	}
	return time.Time{}, errors.New("give undo a time with its zone, as in 2026-01-02T14:30:00Z, or how long ago, as in 15m")
}
