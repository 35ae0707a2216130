package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Both programs must write the same keys and items, and each must start in an outage from what either wrote.
func TestTheRelayProxyAndServeAgreeOnRedis(t *testing.T) {
	t.Parallel()
	for name, writer := range programs {
		t.Run("written by "+name, func(t *testing.T) {
			s := newRedisScenario(t)
			_, kill := writer.start(t, s.variables...)
			s.checkWrites(t)
			kill()

			s.upstream.Fail()
			for name, reader := range programs {
				t.Run("read by "+name, func(t *testing.T) { s.checkStartInAnOutage(t, reader) })
			}
		})
	}
}

// The replica is killed in a rolling way back, after it has laid its override over the Relay Proxy's first write.
func TestTheRelayProxyAndServeAgreeOnTheWayBack(t *testing.T) {
	t.Parallel()
	s, overrides := newRedisScenario(t), t.TempDir()
	relaytest.SaveIn(t, overrides, "production.yaml", "flagValues: {a: killed}")
	awaitKilled := func() {
		testkit.Await(t, "the override", func() bool { return strings.Contains(s.redis.HGet(t.Context(), "p:features", "a").Val(), "killed") })
	}
	_, kill := programs["flagpipe"].start(t, append(s.variables, "FLAGPIPE_OVERRIDES_DIR="+overrides)...)
	awaitKilled()
	successor, _ := programs["Relay Proxy"].start(t, s.variables...)
	testkit.Await(t, "its first write", func() bool { return successor.Status().Status == "healthy" })
	awaitKilled()
	kill()

	s.production.Apply(bareFlag("a", 3, "changed"))
	testkit.Await(t, "the change", func() bool { return strings.Contains(s.redis.HGet(t.Context(), "p:features", "a").Val(), "changed") })
}

type redisScenario struct {
	upstream   *relaytest.Account
	production *flagtest.Server
	redis      *redis.Client
	variables  []string
	// want has each key's fields, as JSON. A key that is no hash has none.
	want map[string]map[string]string
}

func newRedisScenario(t *testing.T) *redisScenario {
	address, _ := relaytest.StartRedis(t)
	s := &redisScenario{upstream: relaytest.NewAccount(t), redis: redis.NewClient(&redis.Options{Addr: address, Protocol: 2})}
	t.Cleanup(func() { assert.NoError(t, s.redis.Close()) })
	s.upstream.Add(t, "staging", stagingKey).Apply(bareFlag("a", 2, "staging"))
	s.production = s.upstream.Add(t, "production", productionKey)
	s.production.Apply(bareFlag("a", 2, "first"), bareFlag("gone", 1, "x"), bareSegment("s", 1, "ada"), bareSegment("gone", 1, "ada"))
	s.want = map[string]map[string]string{
		"s:$inited": {}, "s:features": {"a": storedFlag("a", 2, "staging")},
		"p:$inited": {}, "p:features": {"a": storedFlag("a", 2, "first"), "gone": storedFlag("gone", 1, "x")},
		"p:segments": {"s": storedSegment("s", 1, "ada"), "gone": storedSegment("gone", 1, "ada")},
	}
	url := s.upstream.URL
	s.variables = []string{
		"LD_ENV_production=" + productionKey, "LD_ENV_staging=" + stagingKey, "LD_PREFIX_production=p", "LD_PREFIX_staging=s",
		"STREAM_URI=" + url, "BASE_URI=" + url, "CLIENT_SIDE_BASE_URI=" + url, "EVENTS_HOST=" + url,
		"USE_REDIS=true", "REDIS_URL=redis://" + address, "INIT_TIMEOUT=1s", "IGNORE_CONNECTION_ERRORS=true",
	}
	return s
}

func (s *redisScenario) checkWrites(t *testing.T) {
	s.awaitWanted(t)
	flags, segments := s.want["p:features"], s.want["p:segments"]

	s.production.Apply(bareFlag("a", 3, "changed"), bareSegment("s", 2, "grace"))
	flags["a"], segments["s"] = storedFlag("a", 3, "changed"), storedSegment("s", 2, "grace")
	s.awaitWanted(t)

	s.production.Apply(pipeline.Delete(pipeline.KindFlag, "gone", 2), pipeline.Delete(pipeline.KindSegment, "gone", 2))
	flags["gone"], segments["gone"] = storedFlag("$deleted", 2, ""), storedSegment("$deleted", 2, "")
	s.awaitWanted(t)
}

func (s *redisScenario) checkStartInAnOutage(t *testing.T, reader program) {
	r, _ := reader.start(t, s.variables...)
	for _, key := range []string{productionKey, stagingKey} {
		testkit.Await(t, "the stored flags", func() bool { return strings.HasPrefix(r.FlagA(key), "200 ") })
	}
	ask := func(path, key string) string {
		return strings.TrimPrefix(r.Ask(http.MethodGet, r.URL+path, key), "200 ")
	}
	assert.JSONEq(t, `{"a":`+storedFlag("a", 3, "changed")+`}`, ask("/sdk/flags", productionKey))
	assert.JSONEq(t, `{"a":`+storedFlag("a", 2, "staging")+`}`, ask("/sdk/flags", stagingKey))
	assert.Contains(t, ask("/sdk/segments/s", productionKey), `"included":["grace"]`)
	assert.Regexp(t, "^404 ", ask("/sdk/segments/gone", productionKey))
	assert.Regexp(t, "^404 ", ask("/sdk/flags/gone", productionKey))
	assert.NotEqual(t, "VALID", r.Status().Environments["production"].ConnectionStatus.State)
	s.awaitWanted(t)
}

// awaitWanted compares all that Redis holds, but for flagpipe's marks.
func (s *redisScenario) awaitWanted(t *testing.T) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var wantedKeys []string
		for key, want := range s.want {
			wantedKeys = append(wantedKeys, key)
			if len(want) == 0 {
				continue
			}
			for field, text := range s.redis.HGetAll(t.Context(), key).Val() {
				if !strings.HasPrefix(field, "$flagpipe-") {
					assert.JSONEq(c, want[field], text, "%s in %s", field, key)
				}
			}
			for field := range want {
				assert.True(c, s.redis.HExists(t.Context(), key, field).Val(), "%s in %s", field, key)
			}
		}
		assert.ElementsMatch(c, wantedKeys, s.redis.Keys(t.Context(), "*").Val())
	}, testkit.Patience, 10*time.Millisecond)
}

// The upstream leaves out every field that it may.
func bareFlag(key string, version int, value string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil, `{"key":%q,"version":%d,"variations":[%q]}`, key, version, value))
}

func bareSegment(key string, version int, member string) pipeline.Change {
	return pipeline.Put(pipeline.KindSegment, key, version, fmt.Appendf(nil, `{"key":%q,"version":%d,"included":[%q]}`, key, version, member))
}

// storedFlag is a bareFlag as the Relay Proxy stores it. With no value, it is a tombstone.
func storedFlag(key string, version int, value string) string {
	return fmt.Sprintf(`{"key":%q,"version":%d,"variations":%s,"deleted":%t,"on":false,"prerequisites":[],"targets":[],"contextTargets":[],
		"rules":[],"fallthrough":{},"offVariation":null,"clientSide":false,"salt":"","trackEvents":false,"trackEventsFallthrough":false,
		"debugEventsUntilDate":null}`, key, version, listOf(value), value == "")
}

func storedSegment(key string, version int, member string) string {
	return fmt.Sprintf(`{"key":%q,"version":%d,"included":%s,"deleted":%t,"excluded":[],"includedContexts":[],"excludedContexts":[],
		"salt":"","rules":[],"generation":null}`, key, version, listOf(member), member == "")
}

func listOf(word string) []byte {
	list, _ := json.Marshal(strings.Fields(word)) // strings always marshal
	return list
}
