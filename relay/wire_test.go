package relay_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

func TestEveryRouteHasTheFieldsThatSDKsNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const object = `{"key":"a","version":3}`
		const whole = `{"contextTargets":[],"deleted":false,"fallthrough":{},"key":"a","offVariation":null,"on":false,"prerequisites":[],` +
			`"rules":[],"salt":"","targets":[],"trackEvents":false,"trackEventsFallthrough":false,"variations":[],"version":3}`
		s := startScripted(t, relay.Config{}, pipeline.Put(pipeline.KindFlag, "a", 3, []byte(object)))
		digest := fmt.Sprintf("%s_%d_0_0_4", s.flags.Snapshot().Digest(), time.Now().UnixMilli())
		intent := `{"payloads":[{"id":"flagpipe","target":1,"intentCode":"xfer-full","reason":"payload-missing"}]}`
		put := `{"kind":"flag","key":"a","version":3,"object":` + object + `}`
		transferred := `{"state":"` + digest + `","version":1}`
		all := `{"flags":{"a":` + object + `},"segments":{}}`

		for route, want := range map[string]string{
			"/sdk/poll": `{"events":[{"event":"server-intent","data":` + intent + `},{"event":"put-object","data":` + put +
				`},{"event":"payload-transferred","data":` + transferred + `}]}`,
			"/sdk/latest-all": all,
			"/sdk/flags":      `{"a":` + whole + `}`,
			"/sdk/flags/a":    whole,
		} {
			w := s.get(route)
			assert.Equal(t, want, w.Body.String(), route)
			assert.Equal(t, "application/json", w.Header().Get("Content-Type"), route)
			assert.Equal(t, "env-1", w.Header().Get("X-LD-EnvID"), route)
		}
		for route, want := range map[string]string{
			"/sdk/stream": "event: server-intent\ndata: " + intent + "\n\nevent: put-object\ndata: " + put +
				"\n\nevent: payload-transferred\ndata: " + transferred + "\nid: " + digest + "\n\n",
			"/all": "event: put\ndata: " + `{"path":"/","data":` + all + "}\nid: " + digest + "\n\n",
		} {
			stream := s.tap(route)
			assert.Equal(t, want, stream.take(), route)
			assert.Equal(t, "text/event-stream; charset=utf-8", stream.header.Get("Content-Type"), route)
			assert.Equal(t, "no", stream.header.Get("X-Accel-Buffering"), route)
			assert.Equal(t, "env-1", stream.header.Get("X-LD-EnvID"), route)
		}

		stream := s.tap("/all")
		stream.take()
		s.change(segment("s", 1), deletion("a", 4))
		assert.Equal(t, "event: patch\ndata: "+`{"path":"/segments/s","data":{"key":"s","version":1}}`+"\n\n"+
			"event: delete\ndata: "+`{"path":"/flags/a","version":4}`+"\nid: "+s.selector()+"\n\n"+
			strings.Replace(s.comment("age=0", time.Now()), "overridden", fmt.Sprint("lowered=", time.Now().UnixNano(), " overridden"), 1), stream.take())
	})
}

func TestOneItemIsFoundByKindAndKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("team/a b", 1, "x"), segment("s", 2))
		assert.Contains(t, s.get("/sdk/flags/team%2Fa%20b").Body.String(), `"key":"team/a b"`)
		assert.Contains(t, s.get("/sdk/segments/s").Body.String(), `"version":2`)
		for _, absent := range []string{"/sdk/flags/s", "/sdk/segments/other", "/sdk/flags/", "/readyz", "/flagz", "/metrics"} {
			assert.Equal(t, http.StatusNotFound, s.get(absent).Code, absent)
		}
	})
}

func TestLineBreaksInAnObjectOrAKeyBreakNoEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const key = "a\n\nevent: \"put\""
		pretty := func(version int) pipeline.Change {
			return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil, "{\r\n\"key\": %q,\n\n\t\"version\": %d\r}", key, version))
		}
		s := startScripted(t, relay.Config{}, pretty(1))
		for i, route := range streamRoutes {
			stream, client := s.tap(route), newModelClient(t)
			client.read(stream.take())
			s.change(pretty(2 + i))
			client.read(stream.take())
			assert.JSONEq(t, string(pretty(2+i).Object), client.data()[pretty(0).ID()], route)
			assert.Equal(t, 1, client.fullTransfers, route)
		}
	})
}

func TestOtherKindsGoOnlyToFDv2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, pipeline.Put("metric", "m", 1, []byte(`1`)))
		assert.JSONEq(t, `{"flags":{},"segments":{}}`, s.get("/sdk/latest-all").Body.String())
		v1, v2 := s.tap("/all"), s.tap("/sdk/stream")
		v1.take()
		assert.Contains(t, v2.take(), `{"kind":"metric","key":"m","version":1,"object":1}`)
		s.change(pipeline.Put("metric", "m", 1, []byte(`2`)))
		assert.Empty(t, v1.summary(t))
		assert.Equal(t, "put m@1", v2.summary(t))
	})
}

func TestLargeDataIsTheSameOnEveryReplicaAndAfterAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var items []pipeline.Change
		for i := range 500 {
			items = append(items, flag(fmt.Sprint("f", i), 1, "x"), segment(fmt.Sprint("s", i), 1))
		}
		changed := startScripted(t, relay.Config{}, items...)
		for _, route := range pollRoutes {
			changed.get(route)
		}
		changed.change(flag("f0", 2, "y"), pipeline.Delete(pipeline.KindSegment, "s0", 2))

		items = append(items[2:], flag("f0", 2, "y"))
		slices.Reverse(items)
		fresh := startScripted(t, relay.Config{}, items...)
		for _, route := range pollRoutes {
			want := strings.Replace(fresh.get(route).Body.String(), fresh.selector(), changed.selector(), 1) // only one has seen a deletion
			assert.Equal(t, want, changed.get(route).Body.String(), route)
		}
		var all struct{ Flags, Segments map[string]json.RawMessage }
		require.NoError(t, json.Unmarshal(changed.get("/sdk/latest-all").Body.Bytes(), &all))
		assert.Len(t, all.Flags, 500)
		assert.Len(t, all.Segments, 499)
	})
}

func TestPollsAreCompressedIfAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), segment("s", 1))
		for _, route := range pollRoutes {
			w := s.get(route, "Accept-Encoding", "br, GZIP;q=0.5")
			require.Equal(t, "gzip", w.Header().Get("Content-Encoding"), route)
			assert.Equal(t, fmt.Sprint(w.Body.Len()), w.Header().Get("Content-Length"), route)
			reader, err := gzip.NewReader(w.Body)
			require.NoError(t, err)
			body, err := io.ReadAll(reader)
			require.NoError(t, err)
			assert.Equal(t, s.get(route).Body.String(), string(body), route)
			assert.Empty(t, s.get(route, "Accept-Encoding", "gzip; q=0").Header().Get("Content-Encoding"), route)
		}
	})
}

func TestETagsFollowTheContent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), segment("s", 1))
		other := startScripted(t, relay.Config{}, segment("s", 1), flag("a", 1, "x"))
		etags := map[string]string{}
		for _, route := range pollRoutes {
			etags[route] = s.get(route).Header().Get("ETag")
			w := other.get(route, "If-None-Match", etags[route])
			assert.Equal(t, http.StatusNotModified, w.Code, route)
			assert.Empty(t, w.Body.String(), route)
		}

		s.change(flag("a", 1, "the same version"))
		for _, route := range pollRoutes {
			want := http.StatusOK
			if route == "/sdk/segments/s" {
				want = http.StatusNotModified
			}
			assert.Equal(t, want, s.get(route, "If-None-Match", etags[route]).Code, route)
		}
	})
}

func TestAnETagDoesNotHideAChangeFromAClientThatIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"))
		plain := s.selector()
		s.change(flag("a", 1, "y"))
		etag := s.get("/sdk/poll?basis=" + plain).Header().Get("ETag")
		s.change(flag("a", 1, "x"))
		s.change(flag("a", 1, "y"))

		assert.Equal(t, "full", s.poll(plain, "If-None-Match", etag))
		assert.Equal(t, "304", s.poll(s.selector(), "If-None-Match", etag))
	})
}

func TestPHPGetsTheListsThatTheUpstreamLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{},
			pipeline.Put(pipeline.KindFlag, "a", 1, []byte(`{"key":"a","version":1,"rules":[{"variation":0}]}`)),
			pipeline.Put(pipeline.KindSegment, "s", 1, []byte(`{"key":"s","version":1}`)))
		for route, fields := range map[string][]string{
			"/sdk/flags":      {`"prerequisites":[]`, `"targets":[]`, `"clauses":[]`, `"variations":[]`, `"salt":""`},
			"/sdk/flags/a":    {`"prerequisites":[]`, `"targets":[]`, `"clauses":[]`, `"variations":[]`, `"salt":""`},
			"/sdk/segments/s": {`"included":[]`, `"excluded":[]`, `"rules":[]`},
		} {
			for _, field := range fields {
				assert.Contains(t, s.get(route).Body.String(), field, route)
			}
		}
	})
}
