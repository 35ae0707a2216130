// Command measure prints the memory that a publisher, a follower and their stream take.
//
// It hosts the upstream and the broker, and runs itself again as the publisher
// and as a follower, so that each is measured in a process of its own.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe/examples/fleet/internal/broker"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	sdkKey     = "measure"
	streamName = "flags"
	flagBytes  = 1200
	changes    = 1000
)

func main() {
	flags := flag.Int("flags", 10_000, "how many flags")
	role := flag.String("role", "", "set for a child process, whose arguments are the upstream's and the broker's URLs")
	flag.Parse()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	var err error
	if *role != "" {
		err = serve(ctx, *role, flag.Arg(0), flag.Arg(1))
	} else {
		err = measure(ctx, max(*flags, 1))
	}
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "measure:", err)
		os.Exit(1)
	}
}

func measure(ctx context.Context, flags int) error {
	upstream, err := flagtest.NewServer(sdkKey)
	if err != nil {
		return err
	}
	defer upstream.Close()
	for i := range flags {
		upstream.Apply(put(i, 1))
	}
	dir, err := os.MkdirTemp("", "flagpipe-measure-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	b, err := broker.Start(&server.Options{StoreDir: dir})
	if err != nil {
		return err
	}
	defer b.Stop()

	var children []*child
	for _, role := range []string{"publisher", "follower"} {
		c, err := startChild(ctx, role, upstream.URL(), b.URL())
		if err != nil {
			return err
		}
		defer c.stop()
		children = append(children, c)
	}
	fmt.Printf("%d flags of %d bytes\n", flags, flagBytes)
	return observe(ctx, upstream, b.URL(), children[0], children[1])
}

// observe reports once the follower has the snapshot, and again after many changes.
func observe(ctx context.Context, upstream *flagtest.Server, natsURL string, publisher, follower *child) error {
	nc, err := nats.Connect(natsURL)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	var most uint64
	for version := 1; version <= changes+1; version++ {
		if version > 1 {
			upstream.Apply(put(0, version))
		}
		if _, err := follower.ask(awaitCommand, version); err != nil {
			return err
		}
		stream, err := js.Stream(ctx, streamName)
		if err != nil {
			return err
		}
		size := stream.CachedInfo().State.Bytes
		most = max(most, size)
		if version > 1 && version <= changes {
			continue
		}
		fmt.Printf("after %d changes\n  %-9s  %s, at most %s\n", version-1, "stream", megabytes(size), megabytes(most))
		for _, c := range []*child{publisher, follower} {
			report, err := c.ask(reportCommand, version)
			if err != nil {
				return err
			}
			fmt.Printf("  %-9s  %s\n", c.role, report)
		}
	}
	return nil
}

func flagKey(i int) string { return fmt.Sprintf("checkout.experiment-%06d", i) }

// put pads a flag to size. Objects are held as bytes, so their shape does not matter.
func put(i, version int) pipeline.Change {
	start := fmt.Sprintf(`{"key":%q,"version":%d,"salt":"`, flagKey(i), version)
	return pipeline.Put(pipeline.KindFlag, flagKey(i), version, []byte(start+strings.Repeat("x", flagBytes-len(start)-2)+`"}`))
}

func megabytes(n uint64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }
