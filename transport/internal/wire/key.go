package wire

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

func checkKey(key string) error {
	switch {
	case key == "":
		return errors.New("the SDK key is missing")
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the SDK key has a character that cannot be in an HTTP header: copy it again")
	default:
		return nil
	}
}

// knownKeys returns every key that the target's endpoint has given.
func (t *Target) knownKeys() []string {
	if t.formerKeys == nil {
		return t.keys.All()
	}
	return slices.Concat(t.keys.All(), t.formerKeys())
}

// withKey makes a request with the endpoint's key. If that is a new one and is refused,
// it makes the request again with the key that fetched the data held, and keeps to that
// key until the endpoint's changes.
func (s *Session) withKey(request func() error) error {
	wanted := s.target.keys.Current()
	if s.refusal == nil || wanted != s.refusedKey {
		s.key, s.refusal = wanted, nil
		err := checkKey(wanted)
		refused := err != nil
		if !refused {
			err = request()
			status, answered := errors.AsType[*transport.StatusError](err)
			refused = answered && (status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden)
		}
		if !refused || !s.useHeldKey() {
			return err
		}
		s.refusedKey, s.refusal = wanted, s.Explain(fmt.Errorf("the new SDK key is refused: %w", err))
	}
	return request()
}

// useHeldKey reports false unless the data held was fetched with another key that the endpoint has given.
func (s *Session) useHeldKey() bool {
	if s.hasHeldKey() {
		return false
	}
	known := s.target.knownKeys()
	i := slices.IndexFunc(known, func(key string) bool { return pipeline.KeyID(key) == s.heldKeyID })
	if i >= 0 {
		s.key = known[i]
	}
	return i >= 0
}

// hasHeldKey reports whether the request's key is that of the data held. Another may be
// another environment's, for which the selector and the ETag held mean nothing.
func (s *Session) hasHeldKey() bool {
	return !s.target.keyChanges || pipeline.KeyID(s.key) == s.heldKeyID
}
