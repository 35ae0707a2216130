package flagtest_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

// These tests read the server's bytes as they are, without flagpipe's decoders.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type client struct {
	*flagtest.Server
	t    *testing.T
	http *http.Client
}

func newClient(t *testing.T) client {
	server, err := flagtest.NewServer("key")
	require.NoError(t, err)
	t.Cleanup(server.Close)
	server.Apply(pipeline.Put(pipeline.KindFlag, "a", 1, []byte("{\n\"version\": 1}")), pipeline.Put(pipeline.KindSegment, "s", 2, []byte(`{}`)))
	return client{server, t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

type response struct {
	status int
	header http.Header
	body   *bufio.Reader
}

func (c client) request(ctx context.Context, route flagtest.Route, basis string, header http.Header) (response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL()+string(route)+"?basis="+url.QueryEscape(basis), nil)
	require.NoError(c.t, err)
	req.Header.Set("Authorization", "key")
	maps.Copy(req.Header, header)
	resp, err := c.http.Do(req)
	if err != nil {
		return response{}, err
	}
	c.t.Cleanup(func() { _ = resp.Body.Close() })
	return response{resp.StatusCode, resp.Header, bufio.NewReader(resp.Body)}, nil
}

func (c client) get(route flagtest.Route, basis string, header http.Header) response {
	resp, err := c.request(c.t.Context(), route, basis, header)
	require.NoError(c.t, err)
	return resp
}

func (c client) poll(route flagtest.Route, basis string) string {
	body, err := io.ReadAll(c.get(route, basis, nil).body)
	require.NoError(c.t, err)
	return string(body)
}

func (c client) lines(r response, n int) (text string) {
	for range n {
		line, err := r.body.ReadString('\n')
		require.NoError(c.t, err)
		text += line
	}
	return text
}

var state = regexp.MustCompile(`"state":"([^"]+)"`)

func TestFDv2Poll(t *testing.T) {
	c := newClient(t)
	first := c.poll(flagtest.Poll, "")
	basis := state.FindStringSubmatch(first)[1]
	assert.JSONEq(t, `{"events":[
		{"event":"server-intent","data":{"payloads":[{"id":"flagtest","target":1,"intentCode":"xfer-full","reason":"flagtest"}]}},
		{"event":"put-object","data":{"kind":"flag","key":"a","version":1,"object":{"version":1}}},
		{"event":"put-object","data":{"kind":"segment","key":"s","version":2,"object":{}}},
		{"event":"payload-transferred","data":{"state":"S","version":1}}]}`, strings.Replace(first, basis, "S", 1))
	assert.Contains(t, c.poll(flagtest.Poll, basis), `"intentCode":"none"`)
	assert.Contains(t, newClient(t).poll(flagtest.Poll, basis), "xfer-full", "another server's basis")

	c.DeleteFlag("a")
	delta := c.poll(flagtest.Poll, basis)
	assert.Contains(t, delta, "xfer-changes")
	assert.Contains(t, delta, `{"event":"delete-object","data":{"kind":"flag","key":"a","version":2}}`)
	assert.NotContains(t, delta, "put-object")

	for range 1000 {
		c.DeleteFlag("a")
	}
	assert.Contains(t, c.poll(flagtest.Poll, basis), "xfer-full", "a basis older than the history")
}

func TestSetFlagHasTheFieldsThatStrictSDKsNeed(t *testing.T) {
	c := newClient(t)
	c.SetFlag("b", []byte("true"))
	var all struct{ Flags map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(c.poll(flagtest.FDv1Poll, "")), &all))
	testkit.RequireWhole(t, pipeline.Item{Kind: pipeline.KindFlag, Key: "b", Object: all.Flags["b"]})
}

func TestFDv1PollAndETags(t *testing.T) {
	c := newClient(t)
	assert.JSONEq(t, `{"flags":{"a":{"version":1}},"segments":{"s":{}}}`, c.poll(flagtest.FDv1Poll, ""))
	for _, route := range []flagtest.Route{flagtest.Poll, flagtest.FDv1Poll} {
		validator := http.Header{"If-None-Match": {c.get(route, "", nil).header.Get("ETag")}}
		assert.Equal(t, http.StatusNotModified, c.get(route, "", validator).status)
		c.SetFlag("b", []byte("true"))
		assert.Equal(t, http.StatusOK, c.get(route, "", validator).status)
	}
}

func TestStreams(t *testing.T) {
	c := newClient(t)
	v2, v1 := c.get(flagtest.Stream, "", nil), c.get(flagtest.FDv1Stream, "", nil)
	assert.Contains(t, c.lines(v2, 12), "event: put-object\ndata: {\"kind\":\"flag\",\"key\":\"a\",\"version\":1,\"object\":{\"version\":1}}\n\n")
	assert.Equal(t, "event: put\ndata: {\"path\":\"/\",\"data\":{\"flags\":{\"a\":{\"version\":1}},\"segments\":{\"s\":{}}}}\n\n", c.lines(v1, 3))
	assert.Equal(t, 2, c.Streams())

	c.Apply(pipeline.Delete(pipeline.KindFlag, "a", 2), pipeline.Put(pipeline.KindSegment, "s", 3, []byte(`{}`)))
	assert.Regexp(t, "(?s)xfer-changes.*delete-object.*put-object.*payload-transferred", c.lines(v2, 12))
	assert.Equal(t, "event: delete\ndata: {\"path\":\"/flags/a\",\"version\":2}\n\nevent: patch\ndata: {\"path\":\"/segments/s\",\"data\":{}}\n\n", c.lines(v1, 6))

	c.FallBack(1500 * time.Millisecond)
	assert.Regexp(t, `^event: goodbye\ndata: .*"protocolFallbackTTL":1.5}`, c.lines(v2, 3))
	c.Drop()
	_, err := v1.body.ReadByte()
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Zero(t, c.Streams())
}

func TestAQuietStreamBeats(t *testing.T) {
	c := newClient(t)
	synctest.Test(t, func(t *testing.T) {
		c := client{c.Server, t, testkit.ServeInMemory(t, c.Server)}
		stream, began := c.get(flagtest.FDv1Stream, "", nil), time.Now()
		assert.Regexp(t, "\n\n:\n$", c.lines(stream, 4))
		assert.Equal(t, 3*time.Minute, time.Since(began))
	})
}

func TestFaults(t *testing.T) {
	c := newClient(t)
	assert.Equal(t, http.StatusUnauthorized, c.get(flagtest.Poll, "b", http.Header{"Authorization": {"wrong"}}).status)
	assert.Equal(t, http.StatusNotFound, c.get("/nowhere", "", nil).status)
	first := c.Requests()[0]
	assert.Equal(t, []string{"/sdk/poll", "b", "wrong"}, []string{string(first.Route), first.Query.Get("basis"), first.Header.Get("Authorization")})

	c.Override(flagtest.Override{Status: http.StatusForbidden, Header: flagtest.DirectiveHeader("abc"), Times: 2})
	for _, route := range []flagtest.Route{flagtest.Stream, flagtest.FDv1Poll} {
		r := c.get(route, "", nil)
		assert.Equal(t, http.StatusForbidden, r.status)
		assert.Equal(t, "true abc", r.header.Get("X-LD-FD-Fallback")+" "+r.header.Get("X-LD-FD-Fallback-TTL"))
	}
	assert.Equal(t, http.StatusOK, c.get(flagtest.Poll, "", nil).status)

	c.Override(flagtest.Override{Hang: true}, flagtest.Poll)
	hung, before := make(chan error, 1), len(c.Requests())
	go func() {
		_, err := c.request(t.Context(), flagtest.Poll, "", nil)
		hung <- err
	}()
	testkit.Await(t, "the request", func() bool { return len(c.Requests()) > before })
	assert.Equal(t, http.StatusOK, c.get(flagtest.FDv1Poll, "", nil).status)
	assert.Empty(t, hung)
	c.Drop()
	require.ErrorIs(t, <-hung, io.EOF)
	c.Restore()
	assert.Equal(t, http.StatusOK, c.get(flagtest.Poll, "", nil).status)

	assert.Panics(t, func() { c.SetFlag("a", []byte("not JSON")) })
}
