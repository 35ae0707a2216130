// Package sdkkey follows an SDK key that may change.
package sdkkey

import (
	"slices"
	"strings"
	"sync"
)

// A History asks a user's function for the key, and remembers every answer. It is safe
// for concurrent use.
type History struct {
	ask func() string // nil if the key never changes

	mu      sync.Mutex
	current string
	all     []string
}

// NewHistory returns a history that has first as its key until ask, if any, gives one.
func NewHistory(first string, ask func() string) *History {
	return &History{ask: ask, current: strings.TrimSpace(first)}
}

// Current returns the key to use now. An empty answer keeps the last key.
func (h *History) Current() string {
	var answer string
	if h.ask != nil {
		answer = strings.TrimSpace(h.ask())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if answer != "" {
		h.current = answer
	}
	if !slices.Contains(h.all, h.current) {
		h.all = append(h.all, h.current)
	}
	return h.current
}

// All returns every key so far and the current one, oldest first.
func (h *History) All() []string {
	h.Current()
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.all)
}
