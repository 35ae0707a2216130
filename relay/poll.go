package relay

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

// admit returns the view to answer r from and its client's position, or refuses
// r and returns nil. A replica that restarted from an old cache must not roll
// back a client that has seen newer data.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request, basis selector) (*view, position) {
	v := h.view.Load()
	if v == nil {
		h.refuse(w, r, notReady)
		return nil, position{}
	}
	p, known := v.state.place(basis)
	if !known {
		if !v.valid || h.mayBeAhead(r.Context(), basis) {
			h.refuse(w, r, unknownSelector)
			return nil, position{}
		}
		v = cmp.Or(h.view.Load(), v) // the upstream's answer may have brought the client's state
		p, _ = v.state.place(basis)
	}
	h.describe(w.Header(), v)
	return v, p
}

func (h *Handler) servePoll(w http.ResponseWriter, r *http.Request) {
	basis := basisOf(r)
	if v, p := h.admit(w, r, basis); v != nil {
		// SDKs keep an ETag for each URL, and take a 304 to mean that the data they
		// hold is current. When states come round again, only the basis says so.
		h.respond(w, r, v.state.transfer(fdv2Poll, p), basis == "" || p.behind == 0)
	}
}

func (h *Handler) serveAll(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if v, p := h.admit(w, r, ""); v != nil {
			h.respond(w, r, v.state.transfer(f, p), true)
		}
	}
}

func (h *Handler) serveItem(kind pipeline.Kind) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, _ := h.admit(w, r, "")
		if v == nil {
			return
		}
		if item, found := v.state.snapshot.Get(kind, r.PathValue("key")); found {
			h.respond(w, r, v.state.item(item), true)
		} else {
			http.Error(w, "there is no such "+string(kind), http.StatusNotFound)
		}
	}
}

func (h *Handler) respond(w http.ResponseWriter, r *http.Request, d *document, allowNotModified bool) {
	header, tag := w.Header(), `"`+d.tag()+`"`
	header.Set("ETag", "W/"+tag) // weak, since it is the same with gzip and without
	header.Set("Vary", "Accept-Encoding")
	if allowNotModified && strings.Contains(r.Header.Get("If-None-Match"), tag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	body := d.plain
	if acceptsGzip(r) {
		header.Set("Content-Encoding", "gzip")
		body = d.gzipped
	}
	parts, length := body(), 0
	for _, part := range parts {
		length += len(part)
	}
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(length))
	if r.Method != http.MethodHead {
		out := sender{h: h, w: w, r: r}
		_ = out.send(nil, parts, d.full) // the client sees a body that is cut short
	}
}

func acceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(strings.ToLower(r.Header.Get("Accept-Encoding")), ",") {
		if name, weight, _ := strings.Cut(coding, ";"); strings.TrimSpace(name) == "gzip" {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}
