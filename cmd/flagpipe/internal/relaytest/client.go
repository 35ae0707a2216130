package relaytest

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// A Client makes a test's requests to one relay.
type Client struct {
	URL, AdminURL string
	HTTP          *http.Client
	t             *testing.T
}

// NewClient returns a client that keeps no connection open between requests.
func NewClient(t *testing.T, url, adminURL string) *Client {
	return &Client{URL: url, AdminURL: adminURL, HTTP: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, t: t}
}

// Open makes a request with a key. The test closes the body when it ends.
func (r *Client) Open(method, url, key string) *http.Response {
	return r.Send(method, url, nil, "Authorization", key)
}

// Send takes headers as pairs of a name and a value.
func (r *Client) Send(method, url string, body io.Reader, headers ...string) *http.Response {
	req, err := http.NewRequest(method, url, body)
	require.NoError(r.t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := r.HTTP.Do(req)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// Ask returns the status and the body.
func (r *Client) Ask(method, url, key string) string {
	resp := r.Open(method, url, key)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return resp.Status[:4] + string(body)
}

// Get asks with [SDKKey].
func (r *Client) Get(url string) string { return r.Ask(http.MethodGet, url, SDKKey) }

// AwaitBody waits until the status and the body have want in them.
func (r *Client) AwaitBody(url, want string) {
	r.t.Helper()
	testkit.Await(r.t, want, func() bool { return strings.Contains(r.Get(url), want) })
}

// Stream returns an FDv1 stream that has begun.
func (r *Client) Stream(key string) *bufio.Reader {
	stream := bufio.NewReader(r.Open(http.MethodGet, r.URL+"/all", key).Body) //nolint:bodyclose // in the cleanup
	line, err := stream.ReadString('\n')
	require.NoError(r.t, err)
	require.Equal(r.t, "event: put\n", line)
	return stream
}

// FlagA asks for the flag a, as the PHP SDK would.
func (r *Client) FlagA(key string) string {
	return r.Ask(http.MethodGet, r.URL+"/sdk/flags/a", key)
}

// Page returns an admin page as a browser gets it.
func (r *Client) Page(path string) string {
	resp := r.Send(http.MethodGet, r.AdminURL+path, nil, "Accept", "text/html")
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	require.Contains(r.t, string(body), "</html>", "the template ran to its end")
	return string(body)
}

// Status returns /status, and checks that it shows no key.
func (r *Client) Status() (status Status) {
	body, ok := strings.CutPrefix(r.Ask(http.MethodGet, r.URL+"/status", ""), "200 ")
	require.True(r.t, ok, body)
	assert.NotContains(r.t, body, "secret")
	require.NoError(r.t, json.Unmarshal([]byte(body), &status))
	return status
}

// A Status is the part of /status that tests look at.
type Status struct {
	Status       string
	Environments map[string]struct {
		Status, ExpiringSDKKey string
		Overridden             bool
		DataAgeSeconds         *float64
		ConnectionStatus       struct {
			State     string
			LastError struct{ Kind string }
		}
	}
}
