package pipelinetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/transport"
	"github.com/flagpipe/flagpipe/transport/sse"
)

func ExampleTestSource() {
	var servers []*flagtest.Server // in a test, use t.Cleanup
	err := pipelinetest.TestSource(func() pipelinetest.Fixture {
		server, err := flagtest.NewServer("sdk-key")
		if err != nil {
			log.Fatal(err)
		}
		servers = append(servers, server)
		source, err := sse.New(sse.Config{Endpoint: transport.Endpoint{URL: server.URL(), SDKKey: "sdk-key"}})
		if err != nil {
			log.Fatal(err)
		}
		return pipelinetest.Fixture{Source: source, Publish: func(flag pipeline.Item) error {
			server.Apply(pipeline.Change{Item: flag})
			return nil
		}}
	})
	for _, server := range servers {
		server.Close()
	}
	fmt.Println("broken rules:", err)
	// Output: broken rules: <nil>
}

func ExampleScript() {
	script := pipelinetest.NewScript("flaky",
		pipelinetest.Return(errors.New("connection refused")),
		pipelinetest.Send(pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full}}),
	)
	flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{script}, MinBackoff: time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = flags.Run(ctx) }()

	fmt.Println(flags.WaitReady(ctx), "after", len(script.Attempts()), "attempts")
	// Output: <nil> after 2 attempts
}
