package main

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	keyLookEvery = 250 * time.Millisecond
	// A save counts as finished once the file has been still for this long.
	keySettleTime = time.Second
	// A key that has left the file is accepted until it has been still for this
	// long. A script may pause between two lines, and one 401 can stop an SDK for good.
	keyRemovalTime = 5 * time.Second
	keyRemindEvery = 5 * time.Minute
)

// A keyring holds the SDK keys in force: LD_SDK_KEY, or those of a key file,
// which it follows. Its methods are safe for concurrent use.
type keyring struct {
	path string // empty if there is no file to follow

	mu   sync.Mutex
	keys []string // never changed in place
	err  error
}

func fixedKey(key string) *keyring {
	if key = strings.TrimSpace(key); key == "" {
		return &keyring{}
	}
	return &keyring{keys: []string{key}}
}

// openKeyFile waits for a save that may be under way, and then fails if the file is bad.
func openKeyFile(ctx context.Context, path string) (*keyring, error) {
	seen := readKeyFile(path)
	for wait := min(keySettleTime-time.Since(seen.modified), keySettleTime); wait > 0; wait = keySettleTime {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		again := readKeyFile(path)
		if again.same(seen) {
			break
		}
		seen = again
	}
	keys, err := seen.keys(nil)
	if err != nil {
		return nil, err
	}
	return &keyring{path: path, keys: keys}, nil
}

// upstream returns the key to send to the server, or "" if there is none.
func (k *keyring) upstream() string {
	if keys := k.accepted(); len(keys) > 0 {
		return keys[0]
	}
	return ""
}

// accepted returns the keys that clients may use. The caller must not change the list.
func (k *keyring) accepted() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys
}

// fault says why the key file cannot be used, or is nil. The last keys stay meanwhile.
func (k *keyring) fault() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

func (k *keyring) set(keys []string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys, k.err = keys, err
}

// follow keeps the keys current until ctx ends, and calls changed after each change.
// It compares content, since a mounted Secret changes by a swapped link.
func (k *keyring) follow(ctx context.Context, logger *slog.Logger, changed func(upstreamToo bool)) {
	if k.path == "" {
		return
	}
	logger = logger.With("path", k.path)
	ticker := time.NewTicker(keyLookEvery)
	defer ticker.Stop()

	var (
		seen                 keyFileContent
		stillSince, warnedAt time.Time
	)
	for {
		if now := readKeyFile(k.path); stillSince.IsZero() || !now.same(seen) {
			seen, stillSince, warnedAt = now, time.Now(), time.Time{}
		}
		if still := time.Since(stillSince); still >= keySettleTime {
			held := k.accepted()
			switch keys, err := seen.keys(held); {
			case err == nil:
				if still < keyRemovalTime {
					keys = union(keys, held)
				}
				k.adopt(keys, logger, changed)
			case time.Since(warnedAt) >= keyRemindEvery:
				k.set(held, err)
				logger.Warn("key file not used; the last keys stay", "error", err)
				warnedAt = time.Now()
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (k *keyring) adopt(keys []string, logger *slog.Logger, changed func(upstreamToo bool)) {
	held, fault := k.accepted(), k.fault()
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
