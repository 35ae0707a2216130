package transport_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/transport"
)

func TestTheKeyFollowsAnUpgradeToHTTPS(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		sent := make(chan http.Header, 1)
		secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent <- r.Header
			k.ServeHTTP(w, r)
		}))
		t.Cleanup(secure.Close)
		upgrade := func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, secure.URL+r.URL.Path, http.StatusPermanentRedirect)
		}
		plain, otherSecure := onLoopback(t, upgrade), httptest.NewTLSServer(http.HandlerFunc(upgrade))
		t.Cleanup(otherSecure.Close)

		for base, follows := range map[string]bool{
			plain.URL: true,
			strings.Replace(plain.URL, "127.0.0.1", "localhost", 1): false,
			otherSecure.URL: false,
		} {
			a := k.start(t, transport.Endpoint{URL: base, Client: secure.Client(), Header: http.Header{"X-Token": {"token"}}})
			k.requireData(t, a)
			header := <-sent
			assert.Equal(t, follows, header.Get("Authorization") == sdkKey, base)
			assert.Equal(t, follows, header.Get("X-Token") == "token", base)
			a.Stop()
		}
	})
}

// Each echo is long enough to be cut, and shifts, so that every cut falls inside a key.
func TestAnEchoedKeyIsMaskedBeforeItIsCut(t *testing.T) {
	const key = "sdk-QQQQQQQQ-QQQQ-QQQQ-QQQQ-QQQQQQQQQQQQ"
	bodies := []string{
		`event: error` + "\n" + `data: {"reason":"ECHO"}` + "\n\n" + `event: goodbye` + "\n" + `data: {"reason":"ECHO"}` + "\n\n",
		`event: server-intent` + "\n" + `data: {"payloads":[{"intentCode":"ECHO"}]}` + "\n\n",
		`event: patch` + "\n" + `data: {"path":"/flags/ECHO","data":{}}` + "\n\n",
		`{"events":[{"event":"error","data":{"reason":"ECHO"}}]}`,
		`{"events":[{"event":"server-intent","data":{"payloads":[{"intentCode":"ECHO"}]}}]}`,
		`{"flags":{"ECHO":1}}`,
	}
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		var body, echo string
		e := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-LD-EnvID", echo)
			if body == "" {
				k.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", echo)
			flush(w, strings.ReplaceAll(body, "ECHO", echo))
		})
		e.SDKKey = key
		for _, shift := range []int{1, 17} {
			body, echo = "", strings.Repeat(".", shift)+strings.Repeat(key, 100)
			a := k.start(t, e)
			id := k.requireData(t, a).EnvironmentID
			a.Stop()
			assert.NotContains(t, id, "QQ")
			assert.Less(t, len(id), 210)

			for _, body = range bodies {
				a := k.start(t, e)
				err := a.End()
				require.Error(t, err)
				assert.NotContains(t, fmt.Sprint(err, &a.Logs), "QQ")
				assert.Less(t, len(err.Error()), 600)
			}
		}
	})
}

func TestAnEchoedHeaderIsMasked(t *testing.T) {
	eachKindInFakeTime(t, func(t *testing.T, k kind) {
		e := inMemory(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "gateway-secret")
			flush(w, `event: error`+"\n"+`data: {"reason":"bad token gateway-secret"}`+"\n\n"+`event: patch`+"\n"+`data: gateway-secret`+"\n\n"+
				`event: goodbye`+"\n"+`data: {"reason":"Bearer gateway-secret"}`+"\n\n")
		})
		e.Header = http.Header{"X-Gateway": {"Bearer gateway-secret"}}
		a := k.start(t, e)
		shown := fmt.Sprint(a.End(), &a.Logs)
		assert.Contains(t, shown, "[redacted]")
		assert.NotContains(t, shown, "gateway-secret")
	})
}
