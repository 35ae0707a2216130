package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/census"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/expect"
	"github.com/flagpipe/flagpipe/internal/statuspage"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

// A proxyStatus is /status in the Relay Proxy's form, so that its probes and monitors go on working.
// Anyone can read it, so it has no whole key, no flag's key and no error's text. Times are Unix milliseconds.
type proxyStatus struct {
	Environments  map[string]proxyEnvStatus `json:"environments"`
	Status        string                    `json:"status"`
	Version       string                    `json:"version"`
	ClientVersion string                    `json:"clientVersion"`
}

type proxyEnvStatus struct {
	SDKKey           string     `json:"sdkKey"`
	ExpiringSDKKey   string     `json:"expiringSdkKey,omitempty"`
	Status           string     `json:"status"`
	ConnectionStatus proxyState `json:"connectionStatus"`
	DataStoreStatus  proxyStore `json:"dataStoreStatus"`
	// BigSegmentStatus is there only if Redis is used, and the data has a big segment.
	BigSegmentStatus *proxyBigSegments `json:"bigSegmentStatus,omitempty"`

	// The Relay Proxy does not have these.
	DataAgeSeconds *float64 `json:"dataAgeSeconds,omitempty"`
	Fallback       bool     `json:"fallback"`
	Overridden     bool     `json:"overridden"`
}

type proxyState struct {
	State      string     `json:"state"`
	StateSince int64      `json:"stateSince"`
	LastError  proxyError `json:"lastError,omitzero"`
}

type proxyStore struct {
	State      string `json:"state"`
	StateSince int64  `json:"stateSince"`
	Database   string `json:"database,omitempty"`
	Server     string `json:"dbServer,omitempty"`
	Prefix     string `json:"dbPrefix,omitempty"`
}

type proxyBigSegments struct {
	Available        bool `json:"available"`
	PotentiallyStale bool `json:"potentiallyStale"`
}

type proxyError struct {
	Kind       string `json:"kind"`
	StatusCode int    `json:"statusCode,omitempty"`
	Time       int64  `json:"time"`
}

func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request) {
	all := proxyStatus{Environments: map[string]proxyEnvStatus{}, Status: "healthy", Version: s.cfg.Version, ClientVersion: s.cfg.Version}
	for name, status := range s.statuses() {
		all.Environments[name] = status
		if status.Status != "connected" {
			all.Status = "degraded"
		}
	}
	writeStatus(w, r, all)
}

func (s *Server) serveEnvStatus(w http.ResponseWriter, r *http.Request) {
	if status, found := s.statuses()[r.PathValue("name")]; found {
		writeStatus(w, r, status)
		return
	}
	writeJSON(w, http.StatusNotFound, map[string]string{"error": "there is no such environment: /status lists them"})
}

// writeStatus answers 200 in every state, unless the request says what it expects.
func writeStatus[T proxyStatus | proxyEnvStatus](w http.ResponseWriter, r *http.Request, status T) {
	if verdict, asked := expect.Judge(r.URL.RawQuery, status); asked {
		writeJSON(w, verdict.Code, verdict)
		return
	}
	writeJSON(w, http.StatusOK, status)
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	statuspage.SetHeaders(w, "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

func (s *Server) statuses() map[string]proxyEnvStatus {
	roster, all := s.roster.Load(), map[string]proxyEnvStatus{}
	for _, e := range roster.served {
		all[cmp.Or(e.name, defaultName)] = s.statusOf(e)
	}
	for name := range roster.failed {
		off := proxyState{State: "OFF", StateSince: s.startedAt.UnixMilli()}
		all[name] = proxyEnvStatus{Status: "disconnected", ConnectionStatus: off, DataStoreStatus: proxyStore{State: off.State, StateSince: off.StateSince}}
	}
	return all
}

func (s *Server) statusOf(e *servedEnv) proxyEnvStatus {
	status, keys := e.feed.Composite.Status(), e.acceptedKeys()
	out := proxyEnvStatus{
		SDKKey:           census.Obscure(keys[0]),
		Status:           "disconnected",
		ConnectionStatus: proxyState{connectionState(status), status.Since.UnixMilli(), lastErrorIn(e.feed.Composite.History())},
		DataStoreStatus:  proxyStore{State: "VALID", StateSince: s.startedAt.UnixMilli()},
		Fallback:         status.Fallback,
		Overridden:       len(status.Overrides.Items) > 0,
	}
	if e.redis != nil {
		out.DataStoreStatus = proxyStore{"VALID", e.redis.Since().UnixMilli(), "redis", s.redis.Server(), e.redis.Prefix()}
	}
	if status.StoreError != nil {
		out.DataStoreStatus.State = "INTERRUPTED"
	}
	if len(e.bigSegments()) > 0 {
		out.BigSegmentStatus = &proxyBigSegments{PotentiallyStale: true}
	}
	if len(keys) > 1 {
		out.ExpiringSDKKey = census.Obscure(keys[1])
	}
	if !status.ConfirmedAt.IsZero() {
		out.DataAgeSeconds = new(time.Since(status.ConfirmedAt).Round(time.Millisecond).Seconds())
	}
	// A short interruption is not reported. A start from an old cache is no interruption: it never was connected.
	briefly := status.Ready && status.ConfirmedAt.After(s.startedAt) && time.Since(status.Since) < s.cfg.DisconnectedAfter
	if (status.State == flagpipe.Valid || briefly) && !e.lacksOverrides() {
		out.Status = "connected"
	}
	return out
}

// connectionState follows LaunchDarkly's SDKs, which stay INITIALIZING until they have data or give up.
func connectionState(status flagpipe.Status) string {
	switch {
	case refused(status):
		return "OFF"
	case !status.Ready:
		return "INITIALIZING"
	default:
		return strings.ToUpper(string(status.State))
	}
}

func lastErrorIn(history []monitor.Event) proxyError {
	for _, event := range slices.Backward(history) {
		if event.Kind != monitor.Failed && event.Kind != monitor.SourceRetired {
			continue
		}
		last := proxyError{Kind: "NETWORK_ERROR", Time: event.Time.UnixMilli()}
		if answer, answered := errors.AsType[*transport.StatusError](event.Err); answered {
			last.Kind, last.StatusCode = "ERROR_RESPONSE", answer.Code
		} else if errors.Is(event.Err, pipeline.ErrInvalidData) {
			last.Kind = "INVALID_DATA"
		}
		return last
	}
	return proxyError{}
}
