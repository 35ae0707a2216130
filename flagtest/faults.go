package flagtest

import (
	"fmt"
	"net/http"
	"time"
)

// An Override changes how the server answers new requests that have the right key.
type Override struct {
	// Status, unless zero or 200, is sent instead of the data.
	Status int
	// Header is added to the response; see [DirectiveHeader].
	Header http.Header
	// Hang sends nothing, not even headers, until the client gives up or
	// [Server.Drop] is called.
	Hang bool
	// Times limits the override to that many requests, over all its routes. Zero
	// means until [Server.Restore].
	Times int
}

// DirectiveHeader returns the headers that order a fallback. The TTL is sent as
// it is given, so it need not be valid; a valid one is whole seconds. An empty
// one is left out.
func DirectiveHeader(ttl string) http.Header {
	header := http.Header{}
	header.Set("X-LD-FD-Fallback", "true")
	if ttl != "" {
		header.Set("X-LD-FD-Fallback-TTL", ttl)
	}
	return header
}

// Override sets o on the routes, or on all if none is given, in place of any
// earlier one. Streams that are open are not affected.
func (s *Server) Override(o Override, on ...Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(on) == 0 {
		on = routes
	}
	o.Header = o.Header.Clone()
	for _, route := range on {
		s.overrides[route] = &o
	}
}

// Restore removes every override.
func (s *Server) Restore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.overrides)
}

func (s *Server) takeOverride(route Route) Override {
	o := s.overrides[route]
	if o == nil || o.Times < 0 {
		return Override{}
	}
	if o.Times > 0 {
		if o.Times--; o.Times == 0 {
			o.Times = -1 // used up, on every route that shares it
		}
	}
	return *o
}

// FallBack orders the FDv2 streams that are open to fall back, with a goodbye.
func (s *Server) FallBack(ttl time.Duration) {
	s.Send(Stream, "goodbye", fmt.Sprintf(`{"reason":"flagtest ordered a fallback","protocolFallbackTTL":%v}`, ttl.Seconds()))
}

// Send writes any event to the streams that are open on a route: a heartbeat,
// an error, a goodbye with an odd TTL, or something malformed.
func (s *Server) Send(route Route, name, data string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broadcast(route, streamOf([]event{{name, data}}))
}

// Drop breaks off every open stream and hanging request, with no orderly end.
func (s *Server) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		close(c.dropped)
	}
	clear(s.clients)
}
