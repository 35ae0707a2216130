package flagpipe_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func Example() {
	server, err := flagtest.NewServer("sdk-key") // in place of LaunchDarkly
	if err != nil {
		log.Fatal(err)
	}
	server.SetFlag("new-checkout", []byte("true"))

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: "sdk-key", StreamURL: server.URL(), PollURL: server.URL()})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() error { return flags.Run(ctx) })

	if err := flags.WaitReady(ctx); err != nil {
		log.Fatal(err)
	}
	item, found := flags.Snapshot().Get(pipeline.KindFlag, "new-checkout")
	fmt.Println(item.Key, item.Version, found)

	stop()
	fmt.Println(group.Wait())
	server.Close()
	// Output:
	// new-checkout 1 true
	// <nil>
}

// A watcher sees a fallback begin and end.
func ExampleComposite_Watch() {
	stream := pipelinetest.NewScript("stream",
		pipelinetest.Send(pipeline.Result{Fallback: &pipeline.Directive{TTL: 500 * time.Millisecond}}))
	flags, err := flagpipe.New(flagpipe.Config{
		Synchronizers: []pipeline.Source{stream},
		FDv1:          []pipeline.Source{pipelinetest.NewScript("fdv1")},
	})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	updates := flags.Watch(ctx)
	go func() { _ = flags.Run(ctx) }()
	for update := range updates {
		fmt.Printf("source %q, fallback %v\n", update.Status.Source, update.Status.Fallback)
		if update.Status.Counts.Recoveries == 1 {
			break
		}
	}
	// Output:
	// source "", fallback false
	// source "stream", fallback false
	// source "fdv1", fallback true
	// source "stream", fallback false
}

// The preset's Config may be adjusted.
func ExampleLaunchDarkly() {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: os.Getenv("LD_SDK_KEY"), CachePath: "/var/cache/flags/flags.cache"})
	if err != nil {
		log.Fatal(err)
	}
	cfg.Cache.MaxAge = 7 * 24 * time.Hour
	cfg.RetryRetiredAfter = 10 * time.Minute
	if _, err := flagpipe.New(cfg); err != nil {
		log.Fatal(err)
	}
}
