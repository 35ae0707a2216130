package http_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

func ExampleNew() {
	server, err := flagtest.NewServer("sdk-key")
	if err != nil {
		log.Fatal(err)
	}
	server.SetFlag("new-checkout", []byte("true"))

	source, err := poll.New(poll.Config{
		Endpoint: transport.Endpoint{URL: server.URL(), SDKKey: "sdk-key"},
		Interval: time.Minute,
	})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{source}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = flags.Run(ctx) }()

	if flags.WaitReady(ctx) == nil {
		fmt.Println(flags.Snapshot().Len(), "flag from", flags.Status().Source)
	}
	// Output: 1 flag from poll
}
