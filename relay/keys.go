package relay

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// SetSDKKeys replaces [Config.SDKKeys], and ends the streams of any key that is
// taken out. After an error the keys are as they were.
func (h *Handler) SetSDKKeys(keys []string) error {
	ring, err := newKeyring(keys)
	if err != nil {
		return fmt.Errorf("relay: %w", err)
	}
	h.keys.Store(ring)
	h.streams.each(func(s *stream) {
		if !ring.accepts(s.key) {
			s.end()
		}
	})
	return nil
}

// A keyHash has one length for every key, so comparing it reveals none.
type keyHash [sha256.Size]byte

func hashKey(key string) keyHash { return sha256.Sum256([]byte(key)) }

func keyOf(r *http.Request) keyHash { return hashKey(r.Header.Get("Authorization")) }

type keyring struct {
	given    []string
	accepted []keyHash // of the given keys
}

func newKeyring(keys []string) (*keyring, error) {
	if len(keys) == 0 {
		return nil, errors.New("there is no SDK key for clients to use")
	}
	ring := &keyring{}
	for i, key := range keys {
		key = strings.TrimSpace(key)
		if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, fmt.Errorf("SDK key %d is empty, or has a character that no key has", i+1)
		}
		ring.given = append(ring.given, key)
		ring.accepted = append(ring.accepted, hashKey(key))
	}
	return ring, nil
}

func (k *keyring) accepts(key keyHash) bool {
	matches := 0
	for i := range k.accepted {
		matches |= subtle.ConstantTimeCompare(k.accepted[i][:], key[:])
	}
	return matches == 1
}
