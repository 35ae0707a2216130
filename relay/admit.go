package relay

import (
	"net/http"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
)

// admit returns the view to answer r from, or refuses r and returns nil. The basis
// names the client's data. A replica that is behind must not roll a client back.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request, basis selector) *view {
	v := h.view.Load()
	if v == nil {
		h.refuse(w, r, notReady)
		return nil
	}
	if asked := pipeline.FilterID(r.URL.Query().Get("filter")); (pipeline.Provenance{Filter: asked}).IsForeignTo(v.report.Provenance) {
		h.refuse(w, r, wrongFilter)
		return nil
	}
	if held := basis.name(); v.incomplete && held.hasOverrides() && !slices.Contains(v.state.seen, held) {
		h.refuse(w, r, lacksOverride)
		return nil
	}
	isFlagpipe := freshness.IsFlagpipe(r.Header)
	if v.report.CutOff && mayTryElsewhere(r, isFlagpipe) {
		h.refuse(w, r, cutOff)
		return nil
	}
	if !isFlagpipe && h.mayBeAhead(basis, v) { // a flagpipe client keeps newer data by itself
		h.refuse(w, r, unknownSelector)
		return nil
	}
	describe(w.Header(), v.report)
	return v
}

// mayTryElsewhere reports whether a balancer has offered to look for a current replica, for a
// client that keeps its flags when it moves. PHP does not, nor does every FDv1 client.
func mayTryElsewhere(r *http.Request, isFlagpipe bool) bool {
	fdv2 := strings.HasSuffix(r.URL.Path, "/sdk/stream") || strings.HasSuffix(r.URL.Path, "/sdk/poll")
	return r.Header.Get("X-Flagpipe-Only-If-Current") != "" && (isFlagpipe || fdv2)
}

// mayBeAhead reports whether a client could hold newer data than v. Being Valid does
// not rule that out, since the upstream connection may have died in silence. The
// relay never asks its upstream on a client's behalf: that would cost it its stream.
func (h *Handler) mayBeAhead(basis selector, v *view) bool {
	if basis == "" {
		return false
	}
	if client, dated := basis.record(); dated {
		own := v.report
		own.VersionSum = v.state.versionSum
		return own.AsCopy().MayReplace(client.Provenance, freshness.Compare(own, client)) != nil
	}
	digest := basis.name().serverDigest()
	if digest == "" {
		return v.report.CutOff
	}
	return !v.state.hasHad(digest) && !v.report.ConfirmedAt.After(h.sightings.firstSeen(digest, v.report.ConfirmedAt))
}
