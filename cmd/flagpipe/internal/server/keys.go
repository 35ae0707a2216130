package server

import (
	"errors"
	"slices"

	"github.com/flagpipe/flagpipe/relay"
)

func (e *servedEnv) acceptedKeys() []string { return *e.keys.Load() }

func (e *servedEnv) firstKey() string {
	if keys := e.acceptedKeys(); len(keys) > 0 {
		return keys[0]
	}
	return ""
}

// adoptKeys puts the key file's keys in force, if the router takes them. Calls must not overlap.
func (e *servedEnv) adoptKeys(router *relay.Router) {
	keys, before := e.feed.Keys.Accepted(), e.acceptedKeys()
	if slices.Equal(keys, before) {
		e.keysConflict.Store(false)
		return
	}
	if err := router.Route(e.relay, keys); err != nil {
		if !e.keysConflict.Swap(true) {
			e.logger.Warn("key file not used; the last keys stay", "error", err)
		}
		return
	}
	e.keys.Store(&keys)
	e.keysConflict.Store(false)
	if keys[0] != before[0] {
		e.feed.TryNewKey()
	}
}

func (e *servedEnv) keyFileFault() error {
	if e.keysConflict.Load() {
		return errors.New("it has a key that belongs to another environment")
	}
	return e.feed.Keys.Fault()
}

// adoptKeys looks at every environment, since a key that one has given up may be what another waits for.
func (s *Server) adoptKeys() {
	s.keyChange.Lock()
	defer s.keyChange.Unlock()
	for _, e := range s.envs() {
		e.adoptKeys(&s.router)
	}
}
