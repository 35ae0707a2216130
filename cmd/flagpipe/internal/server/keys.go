package server

import (
	"errors"
	"slices"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/statuspage"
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
	if working := e.workingKey(); working != "" && !slices.Contains(keys, working) {
		keys = append(slices.Clone(keys), working) // a typo in its place must not cut its clients off
	}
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

// workingKey returns the key that has fetched the flags, unless the server now refuses it.
func (e *servedEnv) workingKey() string {
	status := e.feed.Composite.Status()
	if !e.keyHasWorked.Load() && !e.provesKey(status) || statuspage.KeyRefused(status) {
		return ""
	}
	key, _ := e.feed.Composite.Keyring().Working()
	return key
}

func (e *servedEnv) provesKey(s flagpipe.Status) bool {
	return s.State == flagpipe.Valid || s.Ready && e.dataNeedsKey
}

// keyFollower returns a function that keeps up with what the server says of the keys. Give it each status.
func (e *servedEnv) keyFollower(keysChanged func()) func(flagpipe.Status) {
	var working string
	return func(status flagpipe.Status) {
		if e.provesKey(status) {
			e.keyHasWorked.Store(true)
		}
		if now := e.workingKey(); now != working {
			working = now
			keysChanged()
		}
	}
}

// keyInDoubt reports whether the first key may be mistyped, so that the clients have another.
func (e *servedEnv) keyInDoubt() bool {
	if key, _ := e.feed.Composite.Keyring().Working(); key == "" { // its flags come from files
		return false
	}
	return e.workingKey() != e.firstKey()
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
