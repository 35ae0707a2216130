package wire

import (
	"cmp"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/flagpipe/flagpipe/transport"
)

// A keySource gives the SDK key for each request.
type keySource struct {
	ask   func() string // nil if the key never changes
	first string
	last  atomic.Pointer[string]
}

func (k *keySource) init(e transport.Endpoint) (err error) {
	k.ask = e.SDKKeyFunc
	k.last.Store(new(strings.TrimSpace(e.SDKKey)))
	k.first, err = k.current()
	return err
}

func (k *keySource) current() (string, error) {
	key := *k.last.Load()
	if k.ask != nil {
		key = cmp.Or(strings.TrimSpace(k.ask()), key)
	}
	switch {
	case key == "":
		return "", errors.New("the SDK key is missing")
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", errors.New("the SDK key has a character that cannot be in an HTTP header: copy it again")
	}
	k.last.Store(&key)
	return key, nil
}

// askKey sets the key of the next request. It reports whether that is the key of
// the data held: another may be another environment's, for which the selector and
// the ETag held mean nothing.
func (s *Session) askKey() (sameAsHeld bool, err error) {
	if s.key, err = s.target.keys.current(); err != nil {
		return false, err
	}
	s.target.secrets.Add(s.key)
	s.link.Secrets.Add(s.key)
	return s.target.keys.ask == nil || s.key == s.heldKey, nil
}

// Delivering must be called before the first data of a response is sent to the loop.
func (s *Session) Delivering() {
	if s.target.keys.ask != nil {
		s.link.ReportKey(s.key, s.key != s.heldKey)
		s.heldKey = s.key
	}
}
