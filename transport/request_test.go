package transport_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
	"github.com/flagpipe/flagpipe/transport/sse"
)

func TestRequest(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for base, want := range map[string]string{
			"":                   k.path,
			"/\n":                k.path,
			"/relay/a%2Fb/":      "/relay/a%2Fb" + k.path,
			"?filter=a b&z=%26#": k.path + "?filter=a%20b&z=%26",
		} {
			requests := make(chan *http.Request, 1)
			e := onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
				requests <- r
				w.Header().Set("X-LD-EnvID", "production")
				k.ServeHTTP(w, r)
			})
			e.URL, e.SDKKey, e.Header = e.URL+base, " "+sdkKey+"\r\n", http.Header{"x-team": {"checkout"}, "Authorization": {"other"}}
			assert.Equal(t, "production", k.requireData(t, k.start(t, e)).EnvironmentID)

			r := <-requests
			assert.Equal(t, want, r.RequestURI)
			assert.Equal(t, []string{sdkKey}, r.Header["Authorization"])
			assert.Equal(t, "checkout", r.Header.Get("X-Team"))
			assert.Contains(t, r.UserAgent(), "flagpipe")
		}
	})
}

func TestOnlyFDv2SendsTheSelector(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		queries := make(chan string, 1)
		e := onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
			queries <- r.URL.RawQuery
			k.ServeHTTP(w, r)
		})
		source, err := k.create(transport.Endpoint{URL: e.URL + "?filter=web", SDKKey: sdkKey})
		require.NoError(t, err)
		testkit.Start(t, source, "(p:a&b=c #:7)").Next()
		want := "filter=web&basis=%28p%3Aa%26b%3Dc+%23%3A7%29"
		if strings.HasPrefix(k.name, "fdv1") {
			want = "filter=web"
		}
		assert.Equal(t, want, <-queries)
	})
}

func TestABadEndpointIsRefusedAtOnce(t *testing.T) {
	const url = "http://127.0.0.1:1"
	eachKind(t, func(t *testing.T, k kind) {
		for _, test := range []struct {
			endpoint transport.Endpoint
			want     string
		}{
			{transport.Endpoint{URL: url}, "SDK key is missing"},
			{transport.Endpoint{URL: url, SDKKey: "secret\nX-Evil: 1"}, "cannot be in an HTTP header"},
			{transport.Endpoint{URL: url, SDKKey: "\u201csecret\u201d"}, "cannot be in an HTTP header"},
			{transport.Endpoint{SDKKey: sdkKey}, "base URL"},
			{transport.Endpoint{URL: "localhost:8030/secret", SDKKey: sdkKey}, "base URL"},
			{transport.Endpoint{URL: "ftp://user:secret@127.0.0.1", SDKKey: sdkKey}, "base URL"},
			{transport.Endpoint{URL: "http://user:secret%@127.0.0.1", SDKKey: sdkKey}, "base URL"},
			{transport.Endpoint{URL: "http://127.0.0.1:65536", SDKKey: sdkKey}, "port"},
			{transport.Endpoint{URL: url, SDKKey: sdkKey, Header: http.Header{"X Y": {"secret"}}}, `"X Y"`},
			{transport.Endpoint{URL: url, SDKKey: sdkKey, Header: http.Header{"X": {"secret\n"}}}, `"X"`},
			{transport.Endpoint{URL: url, SDKKey: sdkKey, MaxBytes: -1}, "MaxBytes"},
		} {
			_, err := k.create(test.endpoint)
			require.ErrorContains(t, err, test.want)
			assert.NotContains(t, fmt.Sprint(err, test.endpoint), "secret")
		}
	})
}

func TestRedirects(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		hops := make(chan http.Header, 3)
		var home transport.Endpoint
		otherPort := onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
			hops <- r.Header
			http.Redirect(w, r, home.URL+"/back", http.StatusFound)
		})
		home = onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case k.path:
				http.Redirect(w, r, "/moved?token=secret", http.StatusMovedPermanently)
			case "/moved":
				hops <- r.Header
				http.Redirect(w, r, otherPort.URL, http.StatusTemporaryRedirect)
			default:
				hops <- r.Header
				k.ServeHTTP(w, r)
			}
		})
		k.requireData(t, k.start(t, transport.Endpoint{URL: home.URL, Header: http.Header{"X-Token": {"secret"}}}))

		same, other, back := <-hops, <-hops, <-hops
		for _, header := range []http.Header{same, back} {
			assert.Equal(t, sdkKey, header.Get("Authorization"))
			assert.Equal(t, "secret", header.Get("X-Token"))
		}
		assert.NotContains(t, fmt.Sprint(other), "secret")
	})
}

func TestARedirectThatLosesTheKeyIsNamed(t *testing.T) {
	other := onLoopback(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	err := kinds[0].start(t, onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL+"?secret", http.StatusFound)
	})).End()
	require.ErrorContains(t, err, fmt.Sprintf("redirected to %q, which is not sent the key", other.URL))
}

func TestARedirectLoopEnds(t *testing.T) {
	e := onLoopback(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) })
	require.ErrorContains(t, kinds[0].start(t, e).End(), "10 redirects")

	errTheirs := errors.New("the user's own policy")
	e.Client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return errTheirs }}
	require.ErrorIs(t, kinds[0].start(t, e).End(), errTheirs)
}

func TestSecretsReachNoErrorOrLog(t *testing.T) {
	echo := func(r *http.Request) string { return r.Header.Get("Authorization") + " " + r.URL.RawQuery }
	faults := map[string]http.HandlerFunc{
		"a status":       func(w http.ResponseWriter, r *http.Request) { http.Error(w, echo(r), http.StatusUnauthorized) },
		"a reset":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"a content type": func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Content-Type", echo(r)) },
		"a bad redirect": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "http://[/?"+r.URL.RawQuery)
			w.WriteHeader(http.StatusFound)
		},
		"a reason on a stream": func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "event: error\ndata: {\"reason\":%q}\n\nevent: goodbye\ndata: {\"reason\":%[1]q}\n\n", echo(r))
		},
		"a reason in a poll": func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, `{"events":[{"event":"error","data":{"reason":%q}}]}`, echo(r))
		},
	}
	eachKind(t, func(t *testing.T, k kind) {
		for name, fault := range faults {
			e := onLoopback(t, fault)
			e.URL = strings.Replace(e.URL, "//", "//user:secret-password@", 1) + "?token=secret-token"
			a := k.start(t, e)
			err := a.End()
			require.ErrorContains(t, err, k.path, name)
			assert.NotContains(t, fmt.Sprintf("%+v %s", err, &a.Logs), "secret", name)
		}
	})

	e := transport.Endpoint{URL: "http://user:secret@127.0.0.1:1?secret", SDKKey: sdkKey, Header: http.Header{"X-Token": {"secret"}}}
	var text strings.Builder
	fmt.Fprintf(&text, "%v %+v %#v", &e, sse.Config{Endpoint: e}, poll.Config{Endpoint: e})
	slog.New(slog.NewJSONHandler(&text, nil)).Info("starting", "endpoint", e, "stream", sse.Config{Endpoint: e}, "poll", poll.Config{Endpoint: e})
	assert.NotContains(t, text.String(), "secret")
}
