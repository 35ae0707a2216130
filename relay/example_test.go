package relay_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/relay"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	upstream, err := flagtest.NewServer("sdk-key")
	check(err)
	defer upstream.Close()
	upstream.SetFlag("new-checkout", []byte("true"))

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: "sdk-key", StreamURL: upstream.URL(), PollURL: upstream.URL(), Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
	flags, err := flagpipe.New(cfg)
	check(err)
	handler, err := relay.New(flags, relay.Config{SDKKeys: []string{"sdk-key"}})
	check(err)

	ctx, stop := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error { return handler.Run(ctx) })
	server := httptest.NewServer(handler) // SDKs are given server.URL
	defer server.Close()

	for !handler.Stats().Ready { // what a readiness probe would ask
		time.Sleep(10 * time.Millisecond)
	}
	req, err := http.NewRequest(http.MethodGet, server.URL+"/sdk/flags/new-checkout", nil)
	check(err)
	req.Header.Set("Authorization", "sdk-key")
	resp, err := server.Client().Do(req)
	check(err)
	body, err := io.ReadAll(resp.Body)
	check(err)
	check(resp.Body.Close())
	fmt.Println(string(body))

	handler.Drain(ctx, 10*time.Millisecond)
	stop()
	check(group.Wait())
	// Output:
	// {"key":"new-checkout","version":1,"on":true,"variations":[true],"fallthrough":{"variation":0},"offVariation":0,"prerequisites":[],"targets":[],"contextTargets":[],"rules":[],"salt":"","trackEvents":false,"trackEventsFallthrough":false,"deleted":false}
}
