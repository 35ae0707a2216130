// Package sse gets flag data from a stream of server-sent events, over FDv2 or FDv1.
//
// A source makes one connection per attempt and never retries: reconnecting is
// the loop's job. A heartbeat on a quiet stream confirms the data, at most once
// a minute. A transfer fails the attempt if it makes no progress for 60s, or takes
// more than 10m. A stream from a flagpipe relay that has been cut off for 3m ends, so
// that a new connection may reach another replica.
package sse

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
	"github.com/flagpipe/flagpipe/transport"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// Config configures a streaming source. Only Endpoint is required.
type Config struct {
	// Name defaults to "stream", or "fdv1-stream".
	Name     string
	Endpoint transport.Endpoint
	// IdleTimeout ends an attempt on which no byte, or only error events,
	// came for this long.
	// Default 5m; LaunchDarkly's servers send a heartbeat every 3.
	IdleTimeout time.Duration
}

// LogValue implements [slog.LogValuer], leaving out the secrets.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprintf("%+v", c)) }

// New returns a source that streams /sdk/stream, over FDv2.
func New(cfg Config) (pipeline.Source, error) {
	return newSource(cfg, dialect{
		name: "stream", path: "sdk/stream", fdv2: true,
		dataEvents: []string{"server-intent", "put-object", "delete-object", "payload-transferred"},
		newDecoder: func(int64) decoder { return &protocol.Decoder{} },
	})
}

// NewFDv1 returns a source that streams /all, over FDv1.
func NewFDv1(cfg Config) (pipeline.Source, error) {
	return newSource(cfg, dialect{
		name: "fdv1-stream", path: "all",
		dataEvents: []string{"put", "patch", "delete"},
		newDecoder: func(maxBytes int64) decoder { return &fdv1Decoder{protocol.FDv1Decoder{MaxBytes: maxBytes}} },
	})
}

type dialect struct {
	name, path string
	fdv2       bool
	dataEvents []string // those whose bytes are progress
	newDecoder func(maxBytes int64) decoder
}

type decoder interface {
	Decode(event string, data []byte) (protocol.Outcome, error)
	Pending() bool
}

// In FDv1 each event is a whole transfer.
type fdv1Decoder struct{ protocol.FDv1Decoder }

func (*fdv1Decoder) Pending() bool { return false }

type streamer struct {
	dialect
	target      *wire.Target
	idleTimeout time.Duration
}

func newSource(cfg Config, d dialect) (pipeline.Source, error) {
	if cfg.IdleTimeout < 0 {
		return nil, fmt.Errorf("the idle timeout is negative (%v)", cfg.IdleTimeout)
	}
	target, err := wire.NewTarget(cfg.Endpoint, d.path)
	if err != nil {
		return nil, err
	}
	s := &streamer{dialect: d, target: target, idleTimeout: cmp.Or(cfg.IdleTimeout, 5*time.Minute)}
	return pipeline.NewSource(cmp.Or(cfg.Name, d.name), s.run), nil
}

func (s *streamer) run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	session := s.target.Open(req)
	defer session.Close()
	connected, disconnect := context.WithCancelCause(ctx)
	defer disconnect(nil)

	get := wire.Request{Accept: "text/event-stream", FDv2: s.fdv2}
	if s.fdv2 {
		get.Basis = req.Selector.State
	}
	resp, err := session.Get(connected, get)
	box := newOutbox(ctx, out, resp)
	if err == nil {
		st := stream{
			streamer: s, session: session, decoder: s.newDecoder(s.target.MaxBytes), outbox: box,
			log: cmp.Or(req.Logger, slog.Default()), relay: relayStateOf(resp.Upstream),
		}
		err = resp.NameContent(st.read(resp, newWatchdog(connected, disconnect, resp.Body, s.idleTimeout, st.position)))
		_ = resp.Body.Close()
	}
	err = session.Explain(err)
	box.close(err)
	return cmp.Or(ctx.Err(), err)
}
