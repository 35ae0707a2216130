// Package broker runs a real NATS server, with JetStream, inside the process.
package broker

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const startTimeout = 30 * time.Second

// A Broker is a server that listens on 127.0.0.1 only.
type Broker struct {
	options server.Options
	server  *server.Server
}

// Start starts a server on a free port. The options must give a StoreDir.
func Start(options *server.Options) (*Broker, error) {
	b := &Broker{options: *options.Clone()}
	b.options.Host, b.options.Port = "127.0.0.1", server.RANDOM_PORT
	b.options.JetStream, b.options.NoSigs, b.options.NoLog = true, true, true
	if err := b.Restart(); err != nil {
		return nil, err
	}
	b.options.Port = b.server.Addr().(*net.TCPAddr).Port
	return b, nil
}

// URL returns the address for clients.
func (b *Broker) URL() string { return fmt.Sprintf("nats://127.0.0.1:%d", b.options.Port) }

// Restart starts a server that has stopped, on the same port and store.
func (b *Broker) Restart() error {
	s, err := server.NewServer(b.options.Clone())
	if err != nil {
		return fmt.Errorf("configuring the NATS server: %w", err)
	}
	b.server = s
	s.Start()
	if !s.ReadyForConnections(startTimeout) {
		b.Stop()
		return errors.New("the NATS server did not start")
	}
	return nil
}

// Stop drops every connection, and returns once the server has stopped.
func (b *Broker) Stop() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
