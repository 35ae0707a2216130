package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/natsfeed"
)

const (
	demoKey     = "demo-sdk-key"
	demoFlags   = 2000 // of over 1 KB each: twice NATS's default limit on a message
	fallbackTTL = 3 * time.Second
)

// A scene is something done to the fleet, and what its followers must then report.
type scene struct {
	title  string
	action func() error
	want   view
}

func script(f *fleet, followers int) []scene {
	setBanner := func(text string) func() error {
		return func() error {
			f.upstream.SetFlag(bannerKey, json.RawMessage(strconv.Quote(text)))
			return nil
		}
	}
	return []scene{
		{
			fmt.Sprintf("A publisher and %d followers start; the snapshot is over 2 MB", followers),
			func() error { f.startPublisher(); return f.addFollowers(followers) },
			view{flagpipe.Valid, "nats", "Welcome"},
		},
		{"A flag changes", setBanner("Sale"), view{flagpipe.Valid, "nats", "Sale"}},
		{"A follower joins late", func() error { return f.addFollowers(1) }, view{flagpipe.Valid, "nats", "Sale"}},
		{
			fmt.Sprintf("The upstream orders a fallback to FDv1 for %v", fallbackTTL),
			f.fallBack,
			view{flagpipe.Valid, "nats", "Sale"},
		},
		{"A flag changes during the fallback", setBanner("Sold out"), view{flagpipe.Valid, "nats", "Sold out"}},
		{"The publisher recovers to FDv2", f.awaitRecovery, view{flagpipe.Valid, "nats", "Sold out"}},
		{"The publisher dies", f.stopPublisher, view{flagpipe.Valid, "poll", "Sold out"}},
		{"A flag changes with no publisher", setBanner("Restocked"), view{flagpipe.Valid, "poll", "Restocked"}},
		{"A new publisher starts", func() error { f.startPublisher(); return nil }, view{flagpipe.Valid, "nats", "Restocked"}},
		{"A flag changes", setBanner("All is well"), view{flagpipe.Valid, "nats", "All is well"}},
	}
}

func demo(ctx context.Context, natsURL string, followers int, stdout, stderr io.Writer) error {
	feed := natsfeed.Config{
		URL:       natsURL,
		Stream:    "flagpipe-demo-" + rand.Text()[:8], // its own, on a cluster that others use
		Heartbeat: 200 * time.Millisecond,
		Logger:    slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	// This comes first because it checks the URL, which the client's errors might quote.
	if _, err := natsfeed.NewSource(feed); err != nil {
		return err
	}
	deleteStream, err := prepareCleanUp(ctx, feed)
	if err != nil {
		return err
	}
	defer deleteStream()

	upstream, err := flagtest.NewServer(demoKey)
	if err != nil {
		return err
	}
	defer upstream.Close()
	upstream.SetFlag(bannerKey, json.RawMessage(`"Welcome"`))
	for i := range demoFlags - 1 {
		upstream.SetFlag(fmt.Sprint("flag-", i), json.RawMessage(strconv.Quote(strings.Repeat("x", 1000))))
	}

	f := newFleet(ctx, upstream, feed)
	defer f.stop()
	screen := newScreen(stdout)
	for _, s := range script(f, followers) {
		screen.title(s.title)
		err := s.action()
		if err == nil {
			err = screen.showUntil(f, s.want)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
	}
	return nil
}

// prepareCleanUp fails at once on a broker that is no use, where the fleet would keep retrying.
func prepareCleanUp(ctx context.Context, feed natsfeed.Config) (deleteStream func(), err error) {
	nc, err := nats.Connect(feed.URL)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	js, err := jetstream.New(nc)
	if err == nil {
		_, err = js.AccountInfo(ctx)
	}
	if err != nil {
		nc.Close()
		return nil, fmt.Errorf("looking for JetStream: %w", err)
	}
	return func() {
		defer nc.Close()
		if err := js.DeleteStream(context.WithoutCancel(ctx), feed.Stream); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			feed.Logger.Error("could not delete the demo's stream", "stream", feed.Stream, "error", err)
		}
	}, nil
}
