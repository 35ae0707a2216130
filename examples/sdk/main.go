// Command sdk is an HTTP service that evaluates a flag through the official
// LaunchDarkly SDK, with flagpipe delivering the data. An embedded server takes
// it through a fallback and a recovery, while a visitor keeps calling it.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/ldsdk"
)

const sdkKey = "example-sdk-key"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	upstream, err := flagtest.NewServer(sdkKey)
	if err != nil {
		return err
	}
	defer upstream.Close()

	system := ldsdk.DataSystem(flagpipe.Options{FDv1: flagpipe.FDv1Stream})
	client, err := ld.MakeCustomClient(sdkKey, system.Configure(ld.Config{ // the one call that a service adds
		// These keep the example on this machine.
		ServiceEndpoints: ldcomponents.RelayProxyEndpoints(upstream.URL()),
		Events:           ldcomponents.NoEvents(),
		DiagnosticOptOut: true,
	}), 5*time.Second)
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return errors.Join(err, client.Close())
	}
	service := &http.Server{Handler: routes(client, system), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = service.Serve(listener) }() // returns when closed

	err = incident(upstream, "http://"+listener.Addr().String())
	return errors.Join(err, service.Close(), client.Close())
}

func routes(client *ld.LDClient, system *ldsdk.System) http.Handler {
	flags := system.Composite()
	mux := http.NewServeMux()
	mux.Handle("GET /readyz", system.Readiness(0))
	mux.Handle("GET /flagz", health.Status(flags))
	mux.HandleFunc("GET /banner", func(w http.ResponseWriter, _ *http.Request) {
		banner, _ := client.StringVariation("banner", ldcontext.New("visitor"), "") // on an error, the default
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = fmt.Fprintf(w, "%s (over %s)", banner, flags.Status().Source)
	})
	return mux
}
