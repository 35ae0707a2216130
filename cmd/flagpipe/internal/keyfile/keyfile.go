// Package keyfile reads SDK keys from a file, and follows its changes.
package keyfile

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/filewatch"
)

const (
	maxKeyFileSize = 16 << 10
	// A key that has left the file is accepted until it has been still for this
	// long. A script may pause between two lines, and one 401 can stop an SDK for good.
	keyRemovalTime = 5 * time.Second
	keyRemindEvery = 5 * time.Minute
)

// Keys are the SDK keys in force: a fixed one, or those of a key file.
// The methods are safe for concurrent use.
type Keys struct {
	path string // empty if there is no file to follow

	mu   sync.Mutex
	keys []string // never changed in place
	err  error
}

// Fixed returns keys that never change. A blank key gives none.
func Fixed(key string) (*Keys, error) {
	switch key = strings.TrimSpace(key); {
	case key == "":
		return &Keys{}, nil
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return nil, errors.New("the SDK key has a character that no key has, such as a byte order mark, a curly quote or a line break")
	default:
		return &Keys{keys: []string{key}}, nil
	}
}

// Open waits for a save that may be under way, and then fails if the file is bad.
func Open(ctx context.Context, path string) (*Keys, error) {
	for state := range watch(ctx, path) {
		keys, err := keysIn(state, nil)
		if err != nil {
			return nil, err
		}
		return &Keys{path: path, keys: keys}, nil
	}
	return nil, ctx.Err()
}

func watch(ctx context.Context, path string) iter.Seq[filewatch.State] {
	tooLarge := fmt.Errorf("it is larger than the limit of %d bytes", maxKeyFileSize)
	return filewatch.Files{Paths: []string{path}, MaxBytes: maxKeyFileSize, TooLarge: tooLarge}.Watch(ctx)
}

// Upstream returns the key to send to the server, or "" if there is none.
func (k *Keys) Upstream() string {
	if keys := k.Accepted(); len(keys) > 0 {
		return keys[0]
	}
	return ""
}

// Accepted returns the keys that clients may use. The caller must not change the list.
func (k *Keys) Accepted() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys
}

// Fault says why the key file cannot be used, or is nil. The last keys stay meanwhile.
func (k *Keys) Fault() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

func (k *Keys) set(keys []string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys, k.err = keys, err
}

// Follow keeps the keys current until ctx ends, and calls changed after each change.
func (k *Keys) Follow(ctx context.Context, logger *slog.Logger, changed func(upstreamToo bool)) {
	if k.path == "" {
		return
	}
	logger = logger.With("path", k.path)
	var saved filewatch.State
	var warnedAt time.Time
	for state := range watch(ctx, k.path) {
		if state.Changed {
			saved, warnedAt = state, time.Time{}
		}
		held := k.Accepted()
		switch keys, err := keysIn(saved, held); {
		case err == nil:
			if state.Still < keyRemovalTime {
				keys = union(keys, held)
			}
			k.adopt(keys, logger, changed)
		case time.Since(warnedAt) >= keyRemindEvery:
			k.set(held, err)
			logger.Warn("key file not used; the last keys stay", "error", err)
			warnedAt = time.Now()
		}
	}
}

func (k *Keys) adopt(keys []string, logger *slog.Logger, changed func(upstreamToo bool)) {
	held, fault := k.Accepted(), k.Fault()
	k.set(keys, nil)
	if fault != nil {
		logger.Warn("key file usable again") // so that whoever saw the fault sees its end
	}
	if !slices.Equal(keys, held) {
		upstreamToo := keys[0] != held[0]
		logger.Info("keys changed", "accepted", len(keys), "upstream_changed", upstreamToo)
		changed(upstreamToo)
	}
}

// union appends to keys those of more that it lacks.
func union(keys, more []string) []string {
	for _, key := range more {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
