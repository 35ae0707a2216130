package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/loglimit"
)

// closeGrace is how long requests that are under way get, after the drain.
const closeGrace = 5 * time.Second

// A port is a listener and its server.
type port struct {
	listener net.Listener
	server   *http.Server
	secure   bool
}

func listen(address string, handler http.Handler, tlsConfig *tls.Config, logger *slog.Logger) (*port, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &port{listener: listener, secure: tlsConfig != nil, server: &http.Server{
		Handler:        handler,
		TLSConfig:      tlsConfig,
		ReadTimeout:    10 * time.Second, // the relay extends it for a post of events
		WriteTimeout:   time.Minute,      // the relay sets its own for polls and streams
		IdleTimeout:    2 * time.Minute,  // above a balancer's, so that the balancer closes first
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       log.New(&serverLog{logger: logger}, "", 0),
	}}, nil
}

func (p *port) url() string {
	if p.secure {
		return "https://" + p.listener.Addr().String()
	}
	return "http://" + p.listener.Addr().String()
}

// serve returns nil once the port is closed.
func (p *port) serve() (err error) {
	if p.secure {
		err = p.server.ServeTLS(p.listener, "", "")
	} else {
		err = p.server.Serve(p.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (p *port) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if p.server.Shutdown(ctx) != nil {
		_ = p.server.Close()
	}
	_ = p.listener.Close() // in case it was never served
}

// A serverLog takes net/http's lines, such as failed handshakes, which any client can cause.
type serverLog struct {
	logger *slog.Logger
	limit  loglimit.Limiter
}

func (l *serverLog) Write(line []byte) (int, error) {
	l.limit.Log(l.logger, slog.LevelWarn, "connection failed", slog.String("error", strings.TrimSpace(string(line))))
	return len(line), nil
}
