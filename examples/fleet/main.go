// Command fleet shows one upstream connection feeding many services over NATS
// JetStream: a change, a late joiner, a fallback and recovery upstream, a dead
// publisher, and its successor. It needs no set-up, and ends by itself.
//
// The upstream is always a flagtest server in the process. So is the broker,
// unless -nats names another. Package natsfeed is the part to copy.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/flagpipe/flagpipe/examples/fleet/internal/broker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills the process
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitStatus int) {
	flags := flag.NewFlagSet("fleet", flag.ContinueOnError)
	flags.SetOutput(stderr)
	url := flags.String("nats", "", "`URL` of a NATS cluster with JetStream, where a stream is made and then deleted (default: an embedded server)")
	followers := flags.Int("followers", 5, "how many followers to start with")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() > 0 || *followers < 1:
		_, _ = fmt.Fprintln(stderr, "fleet: takes no arguments, and at least one follower; see -help")
		return 2
	}

	err := withBroker(*url, func(url string) error { return demo(ctx, url, *followers, stdout, stderr) })
	if err != nil && ctx.Err() == nil {
		_, _ = fmt.Fprintln(stderr, "fleet:", printable(err.Error()))
		return 1
	}
	return 0
}

// withBroker calls use with url or, if that is empty, with an embedded server's.
func withBroker(url string, use func(url string) error) error {
	if url != "" {
		return use(url)
	}
	dir, err := os.MkdirTemp("", "flagpipe-fleet-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	b, err := broker.Start(&server.Options{StoreDir: dir})
	if err != nil {
		return err
	}
	defer b.Stop()
	return use(b.URL())
}
