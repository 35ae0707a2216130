package relay

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

func (h *Handler) servePoll(w http.ResponseWriter, r *http.Request) {
	held := claimOf(r)
	if v := h.admit(w, r, held.newest()); v != nil {
		p := v.state.place(held)
		// SDKs keep an ETag for each URL, and take a 304 to mean that the data they
		// hold is current. When states come round again, only the basis says so.
		h.respond(w, r, v.state.transfer(fdv2Poll, p), held == claim{} || p.behind == 0)
	}
}

func (h *Handler) serveAll(f format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// The PHP SDK is never refused, since it has no flags to keep.
		held := selector(strings.Trim(strings.TrimPrefix(r.Header.Get("If-None-Match"), "W/"), `"`))
		if f != fdv1Poll {
			held = ""
		}
		if v := h.admit(w, r, held.ifDated()); v != nil {
			h.respond(w, r, v.state.transfer(f, position{behind: unplaced}), true)
		}
	}
}

func (h *Handler) serveItem(kind pipeline.Kind) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := h.admit(w, r, "")
		if v == nil {
			return
		}
		if item, found := v.state.served.Get(kind, r.PathValue("key")); found {
			h.respond(w, r, v.state.item(item), true)
		} else {
			http.Error(w, "there is no such "+string(kind), http.StatusNotFound)
		}
	}
}

func (h *Handler) respond(w http.ResponseWriter, r *http.Request, d *document, allowNotModified bool) {
	header, held, content := w.Header(), r.Header.Get("If-None-Match"), `"`+string(selector(d.tag).name())
	header.Set("ETag", `W/"`+d.tag+`"`) // weak, since it is the same with gzip and without
	header.Set("Vary", "Accept-Encoding")
	if allowNotModified && (strings.Contains(held, content+`"`) || strings.Contains(held, content+"_")) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	h.sendBody(w, r, d)
}

// sendBody sends d as the whole response, compressed if the client accepts that.
func (h *Handler) sendBody(w http.ResponseWriter, r *http.Request, d *document) {
	header, write := w.Header(), (*document).writePlain
	if acceptsGzip(r) {
		header.Set("Content-Encoding", "gzip")
		write = (*document).writeGzip
	}
	var length byteCount
	_ = write(d, &length)
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(int(length)))
	if r.Method != http.MethodHead {
		out := sender{h: h, w: w, r: r}
		_ = out.finish(out.send(d, write)) // the client sees a body that is cut short
	}
}

// A byteCount is a writer that only counts.
type byteCount int

func (n *byteCount) Write(b []byte) (int, error) {
	*n += byteCount(len(b))
	return len(b), nil
}

func acceptsGzip(r *http.Request) bool {
	for accepted := range strings.SplitSeq(strings.ToLower(r.Header.Get("Accept-Encoding")), ",") {
		if name, weight, _ := strings.Cut(accepted, ";"); strings.TrimSpace(name) == "gzip" {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}
