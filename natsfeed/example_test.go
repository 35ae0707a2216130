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

func ExamplePublish() {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: os.Getenv("LD_SDK_KEY"), FDv1: flagpipe.FDv1Stream})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return flags.Run(ctx) })
	group.Go(func() error { return natsfeed.Publish(ctx, natsfeed.Config{URL: os.Getenv("NATS_URL")}, flags) })
	log.Print(group.Wait())
}

func ExampleNewSource() {
	source, err := natsfeed.NewSource(natsfeed.Config{URL: os.Getenv("NATS_URL")})
	if err != nil {
		log.Fatal(err)
	}
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: os.Getenv("LD_SDK_KEY"), Mode: flagpipe.ModePolling})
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
