package transport

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

// A Keyring holds an SDK key that may change. All the sources of a pipeline share
// one, so that they agree on which key fetched the data. It is safe for concurrent use.
//
// A new key may be another environment's, so a source sends it with no selector or
// ETag. If the server refuses it, the source goes on with the working key, and tries
// the new one again in its next attempt.
type Keyring struct {
	ask func() string // nil if the key never changes

	mu              sync.Mutex
	wanted, working string
	refusal         error
	all             []string
}

// NewKeyring returns a keyring that calls ask, if it is not nil, before each request.
// ask must not block. While it returns an empty string the last key stays, which at
// first is key. Space around a key is trimmed.
func NewKeyring(key string, ask func() string) *Keyring {
	k := &Keyring{ask: ask, wanted: strings.TrimSpace(key)}
	k.working = k.Wanted()
	return k
}

// Wanted returns the key to try first.
func (k *Keyring) Wanted() string {
	var answer string
	if k.ask != nil {
		answer = strings.TrimSpace(k.ask())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.wanted = cmp.Or(answer, k.wanted)
	k.remember(k.wanted)
	return k.wanted
}

// Working returns the key that fetched the data held, which at first is the wanted
// one. If the server refuses a newer key, it also says why.
func (k *Keyring) Working() (key string, refusal error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.working, k.refusal
}

// SetWorking changes what [Keyring.Working] returns. A source calls it from
// [pipeline.Result.OnApplied].
func (k *Keyring) SetWorking(key string, refusal error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.working, k.refusal = key, refusal
	k.remember(key)
}

// All returns every key so far, to be masked in what a server sends back.
func (k *Keyring) All() []string {
	k.Wanted()
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.all)
}

// String shows no key.
func (k *Keyring) String() string { return "keyring" }

func (k *Keyring) remember(key string) {
	if !slices.Contains(k.all, key) {
		k.all = append(k.all, key)
	}
}
