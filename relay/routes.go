package relay

import (
	"net/http"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
)

func (h *Handler) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /sdk/stream", h.serveStream(fdv2Stream))
	routes.HandleFunc("GET /all", h.serveStream(fdv1Stream))
	routes.HandleFunc("GET /sdk/poll", h.servePoll)
	routes.HandleFunc("GET /sdk/latest-all", h.serveAll(fdv1Poll))
	routes.HandleFunc("GET /sdk/flags", h.serveAll(flagsOnly))
	routes.HandleFunc("GET /sdk/flags/{key...}", h.serveItem(pipeline.KindFlag))
	routes.HandleFunc("GET /sdk/segments/{key...}", h.serveItem(pipeline.KindSegment))
	routes.HandleFunc("GET /flagpipe/peer/sdk/poll", h.servePeer)
	routes.HandleFunc("POST /bulk", h.serveEvents)
	routes.HandleFunc("POST /diagnostic", h.serveEvents)
	return routes
}

// routePatterns is only for matching, since a [Router] may have no Handler to ask.
var routePatterns = sync.OnceValue(new(Handler).newRoutes)

// hasRoute tells an SDK with a wrong key from a health check or a scanner, which is no cause for a warning.
func hasRoute(r *http.Request) bool {
	_, pattern := routePatterns().Handler(r)
	return pattern != ""
}
