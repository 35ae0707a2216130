package flagpipe_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
	"github.com/flagpipe/flagpipe/transport/sse"
)

const oldKey, newKey = "sdk-old-secret", "sdk-new-secret"

type rotatingKey struct{ atomic.Pointer[string] }

func startingKey() *rotatingKey {
	k := &rotatingKey{}
	k.set(oldKey)
	return k
}

func (k *rotatingKey) set(key string) { k.Store(&key) }
func (k *rotatingKey) get() string    { return *k.Load() }

func accepting(key string) answers {
	return func(r sim.Request) sim.Reply {
		if r.Key != key {
			return sim.Reply{Status: 401}
		}
		return sim.Reply{}
	}
}

func TestKeyRotation(t *testing.T) {
	for _, mode := range modes {
		story(t, fmt.Sprint("a pod whose key was revoked is current at once, in mode ", mode), func(t *testing.T) {
			key := startingKey()
			s := failing(t, flagpipe.Options{Mode: mode, SDKKeyFunc: key.get}, accepting(newKey))
			s.at(2 * minute).is("interrupted ready")
			key.set(" " + newKey + "\n")
			s.refreshTakes(0)
			assert.Equal(t, 2, s.version())
			assert.Empty(t, s.requests(2 * minute)[0].Basis)
		})
	}

	story(t, "a poll sends no selector or ETag with a new key until that has delivered", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling, SDKKeyFunc: key.get}, healthy)
		s.at(45 * second)
		key.set(newKey)
		s.at(75 * second)
		key.set("")
		s.at(100 * second)
		var sent []string
		for _, r := range s.requests(0) {
			sent = append(sent, r.Key+" "+r.Basis+" "+r.ETag)
		}
		assert.Equal(t, []string{oldKey + "  ", oldKey + ` 1 "1"`, newKey + "  ", newKey + ` 1 "1"`}, sent)
	})

	story(t, "nor does any other source, in a Config built by hand too", func(t *testing.T) {
		key, server := startingKey(), sim.New()
		endpoint := transport.Endpoint{URL: sim.URL, Keyring: transport.NewKeyring("", key.get), Client: server.Client()}
		stream, err := sse.New(sse.Config{Endpoint: endpoint})
		require.NoError(t, err)
		polling, err := poll.New(poll.Config{Endpoint: endpoint})
		require.NoError(t, err)
		s := served{play(t, config{Synchronizers: sources(stream, polling)}), server}
		key.set(newKey)
		s.at(second).refreshTakes(0)

		key.set(oldKey) // the poll has known no other, but the data is the new key's
		server.Answer(on(sim.Reply{Status: 407}, sim.Stream))
		s.at(5 * second).refreshTakes(second)
		assert.Equal(t, []string{"", "", "", ""}, bases(s.requests(0)))

		key.set("sdk-mistyped")
		server.Answer(accepting(oldKey))
		_, err = s.at(time.Hour).refresh()
		require.ErrorContains(t, err, "the new SDK key is refused")
	})

	story(t, "shows in the history, and another environment's key counts as refused", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get}, func(r sim.Request) sim.Reply {
			return sim.Reply{Header: http.Header{"X-Ld-Envid": {map[bool]string{true: "staging", false: "production"}[r.Key == "sdk-staging"]}}}
		})
		s.at(second).refreshTakes(0)
		key.set(newKey)
		s.at(2 * second).refreshTakes(0)
		assert.Equal(t, 1, strings.Count(s.history(), "a new SDK key has delivered"))
		assert.Empty(t, s.logs.Warnings())

		key.set("sdk-staging")
		s.server.Change()
		_, err := s.at(3 * second).refresh()
		require.ErrorIs(t, err, pipeline.ErrOtherEnvironment)
		status := s.is("valid ready on stream").Status()
		require.ErrorContains(t, status.KeyError, `the key is that of environment "staging", and not of "production"`)
		assert.Equal(t, "production", status.EnvironmentID)
		assert.Equal(t, newKey, s.workingKey())
		assert.Equal(t, 1, strings.Count(s.history(), "a new SDK key has delivered"))
	})

	story(t, "a 304 does not vouch for the old key's data", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling, SDKKeyFunc: key.get}, healthy)
		key.set(newKey)
		s.server.Answer(always(sim.Reply{Status: 304}))
		s.at(30 * second).is("interrupted ready on poll")
	})

	story(t, "data that a stage rejects leaves the old key the working one", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling, SDKKeyFunc: key.get}, healthy, func(cfg *config) {
			cfg.Stages = []pipeline.Stage{func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
				if key.get() == newKey {
					return in.Set, errDown
				}
				return in.Set, nil
			}}
		})
		key.set(newKey)
		s.at(2 * minute)
		assert.Equal(t, oldKey, s.workingKey())
		assert.Equal(t, []string{"", "", ""}, bases(s.requests(second))[:3])
	})

	story(t, "every key used stays masked, by every source", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get}, healthy)
		key.set(newKey)
		s.at(second).refreshTakes(0)
		key.set("sdk-third-secret")
		s.server.Answer(always(sim.Reply{Header: http.Header{"X-Ld-Envid": {oldKey + newKey + key.get()}}}))
		require.NoError(t, s.FallBack(t.Context(), minute))
		assert.Equal(t, "[redacted][redacted][redacted]", s.at(3*second).Status().EnvironmentID)
	})

	story(t, "a key that cannot be sent is an error, not a request", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{Mode: flagpipe.ModePolling, SDKKeyFunc: key.get}, healthy)
		key.set("sdk-\u200bsecret")
		require.ErrorContains(t, s.at(30*second).Status().KeyError, "copy it again")
		assert.Equal(t, []string{oldKey, oldKey}, keysSent(s.requests(0)))
	})
}

func (s served) workingKey() string {
	key, _ := s.Keyring().Working()
	return key
}

func keysSent(requests []sim.Request) (keys []string) {
	for _, r := range requests {
		keys = append(keys, r.Key)
	}
	return keys
}

func TestAMistypedKey(t *testing.T) {
	const mistyped = "sdk-mistyped-secret"
	for _, mode := range modes {
		story(t, fmt.Sprint("stops no update in mode ", mode), func(t *testing.T) {
			key := startingKey()
			s := serve(t, flagpipe.Options{Mode: mode, SDKKeyFunc: key.get}, accepting(oldKey))
			key.set(mistyped)
			_, err := s.at(second).refresh()
			require.ErrorContains(t, err, "401")
			s.server.Change()
			status := s.at(time.Hour).Status()
			assert.Equal(t, flagpipe.Valid, status.State)
			assert.Equal(t, s.began, status.Since)
			assert.Equal(t, 2, s.version())
			require.ErrorContains(t, status.KeyError, "the new SDK key is refused: HTTP 401")
			assert.Equal(t, oldKey, s.workingKey())
			assert.Len(t, s.logs.Warnings(), 1)
			assert.Contains(t, s.history(), "going on with the former SDK key")
			sent := keysSent(s.requests(second))
			assert.Equal(t, mistyped, sent[0])
			assert.NotContains(t, sent[1:], mistyped)

			key.set(newKey)
			s.server.Answer(accepting(newKey))
			s.refreshTakes(0)
			require.NoError(t, s.Status().KeyError)
			assert.Equal(t, newKey, s.workingKey())
		})
	}

	story(t, "is tried again when the stream has ended anyway", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get}, accepting(oldKey))
		key.set(newKey)
		_, _ = s.at(second).refresh()
		s.server.Answer(healthy)
		s.server.Disturb(sim.End, "")
		require.NoError(t, s.at(minute).Status().KeyError)
		assert.Equal(t, []string{newKey, oldKey, newKey}, keysSent(s.requests(second)))
	})

	story(t, "leaves a source with the key that worked for another", func(t *testing.T) {
		key := startingKey()
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get}, healthy)
		key.set(newKey)
		s.at(second).refreshTakes(0)
		key.set(mistyped)
		s.server.Answer(accepting(newKey))
		require.NoError(t, s.FallBack(t.Context(), time.Hour))
		s.at(2 * second).is("valid ready fallback on fdv1-poll")
		assert.Equal(t, []string{mistyped, newKey}, keysSent(s.requests(0, sim.FDv1Poll)))
	})
}

func TestWhoseTheCacheIs(t *testing.T) {
	restart := func(t *testing.T, options flagpipe.Options) int {
		s := serve(t, options, always(sim.Reply{Refuse: true}))
		s.stop()
		return s.version()
	}

	story(t, "the old key's until the new one has delivered", func(t *testing.T) {
		key, path := startingKey(), newCache(t).Path
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get, CachePath: path}, accepting(oldKey))
		key.set(newKey)
		_, err := s.at(second).refresh()
		require.Error(t, err)
		s.at(time.Hour)
		assert.Equal(t, 1, restart(t, flagpipe.Options{SDKKey: oldKey, CachePath: path}))
		assert.Zero(t, restart(t, flagpipe.Options{SDKKey: newKey, CachePath: path}))

		s.server.Answer(healthy)
		_, err = s.refresh()
		require.NoError(t, err)
		s.at(time.Hour + 5*second) // the data is the same, and is written all the same
		assert.Zero(t, restart(t, flagpipe.Options{SDKKey: oldKey, CachePath: path}))
		assert.Equal(t, 1, restart(t, flagpipe.Options{SDKKey: newKey, CachePath: path}))
	})

	story(t, "the named environment's, with CacheScope", func(t *testing.T) {
		key, path := startingKey(), newCache(t).Path
		s := serve(t, flagpipe.Options{SDKKeyFunc: key.get, CachePath: path, CacheScope: "production"}, healthy)
		key.set(newKey)
		s.at(second).refreshTakes(0)
		s.stop()
		assert.Equal(t, 1, restart(t, flagpipe.Options{SDKKey: "sdk-third", CachePath: path, CacheScope: "production"}))
		assert.Zero(t, restart(t, flagpipe.Options{SDKKey: newKey, CachePath: path, CacheScope: "staging"}))
	})
}
