package relay

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// A Router serves several environments at one URL. A request's SDK key picks the
// [Handler]. The zero value is ready to use, and its methods are safe for concurrent use.
type Router struct {
	mu sync.RWMutex
	// Keys are hashed, so that the time of a look-up reveals nothing about them.
	byKey map[keyHash]*Handler
}

// Route sends the clients that have one of keys to h, in place of any keys that h
// had. It calls [Handler.SetSDKKeys], so change a routed Handler's keys only here.
// It refuses a key that leads to another Handler, and after an error nothing has changed.
func (r *Router) Route(h *Handler, keys []string) error {
	if h == nil {
		return errors.New("relay: the Handler is nil")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	routes := map[keyHash]*Handler{}
	for i, key := range keys {
		hash := hashKey(strings.TrimSpace(key))
		if owner := r.byKey[hash]; owner != nil && owner != h {
			return fmt.Errorf("relay: SDK key %d belongs to another environment", i+1)
		}
		routes[hash] = h
	}
	if err := h.SetSDKKeys(keys); err != nil {
		return err
	}
	for hash, owner := range r.byKey {
		if owner != h {
			routes[hash] = owner
		}
	}
	r.byKey = routes
	return nil
}

// Handler returns the Handler for req's key, or nil if there is none.
func (r *Router) Handler(req *http.Request) *Handler {
	hash := keyOf(req)
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byKey[hash]
}

// ServeHTTP passes req on, whatever its route. If its key is unknown, the answer is
// 401, or 404 for a route that no Handler has.
func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch h := r.Handler(req); {
	case h != nil:
		h.ServeHTTP(w, req)
	case hasRoute(req):
		http.Error(w, refusals[wrongKey].message, http.StatusUnauthorized)
	default:
		http.NotFound(w, req)
	}
}
