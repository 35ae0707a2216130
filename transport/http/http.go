// Package http gets flag data by polling, over FDv2 or FDv1.
//
// A source polls at once and then at an interval, and sends one result for each
// poll. It retries a network error, a 502 or a 504 once, quickly; after
// that, retrying is the loop's job.
package http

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

// Config configures a polling source. Only Endpoint is required.
type Config struct {
	// Name defaults to "poll", or "fdv1-poll".
	Name     string
	Endpoint transport.Endpoint
	// Interval is the wait between polls. Default 30s.
	Interval time.Duration
	// Timeout limits one poll in all, its retry and its body included. By default
	// the body may go 60s without a byte, and the poll may take 10m.
	Timeout time.Duration
}

// LogValue implements [slog.LogValuer], leaving out the secrets.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprintf("%+v", c)) }

// New returns a source that polls /sdk/poll, over FDv2.
func New(cfg Config) (pipeline.Source, error) {
	return newSource(cfg, dialect{name: "poll", path: "sdk/poll", fdv2: true})
}

// NewFDv1 returns a source that polls /sdk/latest-all, over FDv1.
func NewFDv1(cfg Config) (pipeline.Source, error) {
	return newSource(cfg, dialect{name: "fdv1-poll", path: "sdk/latest-all"})
}

type dialect struct {
	name, path string
	fdv2       bool
}

type poller struct {
	dialect
	target            *wire.Target
	interval, timeout time.Duration
}

func newSource(cfg Config, d dialect) (pipeline.Source, error) {
	if cfg.Interval < 0 || cfg.Timeout < 0 {
		return nil, fmt.Errorf("the poll interval (%v) or timeout (%v) is negative", cfg.Interval, cfg.Timeout)
	}
	target, err := wire.NewTarget(cfg.Endpoint, d.path)
	if err != nil {
		return nil, err
	}
	p := &poller{
		dialect:  d,
		target:   target,
		interval: cfg.Interval,
		timeout:  cfg.Timeout,
	}
	return pipeline.NewSource(cmp.Or(cfg.Name, d.name), p.run), nil
}

func (p *poller) run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	session := p.target.Open(req)
	defer session.Close()
	// The ETag ends with the attempt: by the next one another source may have written,
	// and a 304 would vouch for the wrong data.
	get := wire.Request{Accept: "application/json", FDv2: p.fdv2}
	fetch := func(fetching context.Context, req pipeline.Request) (pipeline.Result, error) {
		if p.timeout > 0 { // it replaces the poller's own limit
			var cancel context.CancelFunc
			fetching, cancel = context.WithTimeoutCause(ctx, p.timeout, wire.Timeout("the poll did not finish", p.timeout))
			defer cancel()
		}
		get.Retry = !req.Refresh
		if p.fdv2 {
			get.Basis = req.Selector.State
		}
		result, err := p.poll(fetching, session, &get, cmp.Or(req.Logger, slog.Default()))
		if result.CutOff != nil {
			session.Reconnect()
		}
		return result, session.Explain(err)
	}
	return pipeline.NewPoller(p.name, p.interval, fetch).Run(ctx, req, out)
}

// poll makes the request, and gives it the ETag for the next poll. Beside an error the
// result may have a directive.
func (p *poller) poll(ctx context.Context, session *wire.Session, req *wire.Request, log *slog.Logger) (pipeline.Result, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)

	resp, err := session.Get(ctx, *req)
	result := pipeline.Result{Fallback: resp.Directive}
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = resp.Body.Close() }()

	if resp.NotModified {
		if !resp.Conditional {
			return result, fmt.Errorf("%w: a 304 answered a request for everything", pipeline.ErrInvalidData)
		}
		result.Data = &pipeline.ChangeSet{Intent: pipeline.None}
		err := session.Describe(&result, resp.Upstream)
		return result, err
	}

	if p.fdv2 && resp.Directive != nil {
		// The loop would detach a poll that stalls, and never hear of the directive.
		late := wire.Timeout("the body beside a directive did not finish", wire.DirectiveWait)
		defer time.AfterFunc(wire.DirectiveWait, func() { giveUp(late) }).Stop()
	}
	outcome, err := p.read(ctx, giveUp, resp)
	result.Data, result.Fallback = outcome.Data, cmp.Or(outcome.Fallback, result.Fallback)
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), resp.NameContent(err))
	}
	if outcome.Aborted {
		session.LogServerError(log, outcome.Reason)
	}
	if outcome.Data != nil {
		req.ETag = resp.Header.Get("ETag")
	}
	err = session.Describe(&result, resp.Upstream)
	return result, err
}

func (p *poller) read(ctx context.Context, giveUp context.CancelCauseFunc, resp wire.Response) (protocol.Outcome, error) {
	raw := &progressReader{ctx: ctx, r: resp.Body}
	if p.timeout == 0 {
		raw.stall = time.AfterFunc(wire.StallLimit, func() { giveUp(wire.Timeout("the poll made no progress", wire.StallLimit)) })
		defer raw.stall.Stop()
	}
	body, err := resp.Decoded(raw)
	if err != nil {
		return protocol.Outcome{}, fmt.Errorf("reading gzip: %w", err)
	}
	if p.fdv2 {
		return protocol.DecodePoll(p.target.Limit(body))
	}
	fdv1 := protocol.FDv1Decoder{MaxBytes: p.target.MaxBytes}
	return fdv1.DecodePoll(p.target.Limit(body))
}
