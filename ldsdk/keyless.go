package ldsdk

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe/internal/baseurl"
)

// keylessHTTP keeps the contexts of a client that has no SDK key from LaunchDarkly, which
// the SDK would post to all the same. It wraps the HTTP settings, and not those of the
// events, because the SDK sends diagnostics only if the latter are of its own type.
type keylessHTTP struct {
	subsystems.ComponentConfigurer[subsystems.HTTPConfiguration]
}

func (k keylessHTTP) Build(sdk subsystems.ClientContext) (subsystems.HTTPConfiguration, error) {
	cfg, err := k.ComponentConfigurer.Build(sdk)
	if create := cfg.CreateHTTPClient; sdk.GetSDKKey() == "" {
		cfg.CreateHTTPClient = func() *http.Client {
			if create == nil {
				return &http.Client{Transport: eventsFilter{}}
			}
			return &http.Client{Transport: eventsFilter{create()}}
		}
	}
	return cfg, err
}

// DescribeConfiguration keeps the SDK's diagnostics as they were.
func (k keylessHTTP) DescribeConfiguration(sdk subsystems.ClientContext) ldvalue.Value {
	if described, ok := k.ComponentConfigurer.(subsystems.DiagnosticDescription); ok {
		return described.DescribeConfiguration(sdk)
	}
	return ldvalue.Null()
}

// An eventsFilter itself accepts what is meant for LaunchDarkly. It gives the rest to client.
type eventsFilter struct{ client *http.Client }

func (f eventsFilter) RoundTrip(r *http.Request) (*http.Response, error) {
	if !baseurl.IsHosted(strings.ToLower(r.URL.Hostname())) {
		return cmp.Or(f.client, http.DefaultClient).Do(r) //nolint:gosec // the SDK's own request, to the host that its user named
	}
	if r.Body != nil {
		_ = r.Body.Close() // it is in memory
	}
	return &http.Response{StatusCode: http.StatusAccepted, Body: http.NoBody, Request: r}, nil
}

// unfiltered returns the client that the SDK's settings describe.
func unfiltered(client *http.Client) *http.Client {
	if client != nil {
		if filter, ok := client.Transport.(eventsFilter); ok {
			return filter.client
		}
	}
	return client
}
