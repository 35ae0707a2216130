package flagtest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
)

// The server answers the first request with an error and a directive.
func ExampleServer() {
	server, err := flagtest.NewServer("sdk-key")
	if err != nil {
		log.Fatal(err)
	}
	server.SetFlag("new-checkout", []byte("true"))
	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable, Header: flagtest.DirectiveHeader("600"), Times: 1})

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: "sdk-key", StreamURL: server.URL(), PollURL: server.URL()})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = flags.Run(ctx) }()

	if flags.WaitReady(ctx) == nil {
		for _, request := range server.Requests() {
			fmt.Println(request.Route)
		}
	}
	// Output:
	// /sdk/poll
	// /sdk/latest-all
}
