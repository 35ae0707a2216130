package natsfeed_test

import (
	"context"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

var key, natsURL = os.Getenv("LD_SDK_KEY"), os.Getenv("NATS_URL")

func ExamplePublish() {
	feed := natsfeed.Config{URL: natsURL, Stream: "flags-production", Replicas: 3}

	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: key, FDv1: flagpipe.FDv1Stream})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error { return natsfeed.Publish(ctx, feed, flags) })
	log.Print(group.Wait())
}

func ExampleNewSource() {
	feed := natsfeed.Config{URL: natsURL, Stream: "flags-production"}

	source, err := natsfeed.NewSource(feed)
	if err != nil {
		log.Fatal(err)
	}
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: key, Mode: flagpipe.ModePolling})
	if err != nil {
		log.Fatal(err)
	}
	cfg.Synchronizers = append([]pipeline.Source{source}, cfg.Synchronizers...)
	cfg.FailoverAfter = 30 * time.Second
	flags, err := flagpipe.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	log.Print(flags.Run(context.Background()))
}
