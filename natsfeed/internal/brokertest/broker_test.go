package brokertest

import (
	"fmt"
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// A broker is a real NATS server with JetStream, on loopback.
type broker struct {
	t       *testing.T
	options *server.Options
	server  *server.Server
}

func startBroker(t *testing.T, options *server.Options) *broker {
	options.Host, options.Port, options.StoreDir = "127.0.0.1", server.RANDOM_PORT, t.TempDir()
	options.JetStream, options.NoSigs, options.NoLog = true, true, true
	b := &broker{t: t, options: options}
	b.start()
	t.Cleanup(b.stop)
	options.Port = b.server.Addr().(*net.TCPAddr).Port
	return b
}

func (b *broker) url() string { return fmt.Sprint("nats://127.0.0.1:", b.options.Port) }

// start uses the same port and store each time.
func (b *broker) start() {
	var err error
	b.server, err = server.NewServer(b.options.Clone())
	require.NoError(b.t, err)
	b.server.Start()
	require.True(b.t, b.server.ReadyForConnections(patience))
}

func (b *broker) stop() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
