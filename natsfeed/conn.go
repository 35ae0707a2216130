package natsfeed

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// requestTimeout bounds connecting, and each request to the broker.
const requestTimeout = 10 * time.Second

// withConnection calls use with a connection of its own, and a context that
// ends if the connection does. The client's reconnecting is off: it would hide
// an outage from the caller, whose job it is to report one and to retry.
func withConnection(ctx context.Context, cfg Config, use func(context.Context, jetstream.JetStream) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	nc, err := nats.Connect(cfg.URL, slices.Concat([]nats.Option{nats.Name("flagpipe"), nats.Timeout(requestTimeout)}, cfg.Options, []nats.Option{
		nats.NoReconnect(),
		nats.RetryOnFailedConnect(false),
		nats.SkipHostLookup(), // the dialer does it, under the context
		nats.SetCustomDialer(dialer{ctx}),
		nats.ClosedHandler(func(nc *nats.Conn) {
			cancel(fmt.Errorf("lost the connection to NATS: %w", cmp.Or(nc.LastError(), io.EOF)))
		}),
		// A missing permission is reported only here.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { cancel(err) }),
	})...)
	if err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	defer nc.Close()

	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(requestTimeout))
	if err == nil {
		err = use(ctx, js)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// A dialer's sockets close when its context ends. The client takes no context,
// and nothing else would free it from a handshake or a write that hangs.
type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: requestTimeout}).DialContext(d.ctx, network, address)
	if err == nil {
		context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	}
	return conn, err
}
