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

	"github.com/flagpipe/flagpipe/internal/link"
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
		interval: cmp.Or(cfg.Interval, 30*time.Second),
		timeout:  cfg.Timeout,
	}
	return pipeline.NewSource(cmp.Or(cfg.Name, d.name), p.run), nil
}

func (p *poller) run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	session := p.target.Open(ctx)
	defer session.Close()
	log := cmp.Or(req.Logger, slog.Default())
	loop := link.From(ctx)
	loop.ReportInterval(p.interval)

	// The ETag lives here, and so ends with the attempt: by the next one another
	// source may have written, and a 304 would vouch for the wrong data.
	next := wire.Request{Accept: "application/json", FDv2: p.fdv2, Retry: true}
	if p.fdv2 {
		next.Basis = req.Selector.State
	}
	for delivered := false; ; {
		result, err := p.poll(ctx, session, &next, log)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// Failing must not make it poll more often. The loop knows the interval, and
		// any other caller is told it, unless that would hold up a recovery.
		if delivered && !loop.InLoop && (result.Fallback == nil || !p.fdv2) {
			err = pipeline.RetryAfter(err, p.interval)
		}
		err = session.Explain(err)
		if err != nil && result.Fallback == nil {
			return err
		}
		if result.Data != nil {
			session.Delivering()
		}
		result.Err, delivered = err, delivered || result.Data != nil
		if err := cmp.Or(pipeline.Send(ctx, out, result), err); err != nil {
			return err
		}
		select {
		case <-time.After(p.interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// poll makes the request, and updates it for the next poll. Beside an error the
// result may have a directive.
func (p *poller) poll(ctx context.Context, session *wire.Session, req *wire.Request, log *slog.Logger) (pipeline.Result, error) {
	timeout := cmp.Or(p.timeout, link.TransferLimit)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, wire.Timeout("the poll did not finish", timeout))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)

	resp, err := session.Get(ctx, *req)
	result := pipeline.Result{Fallback: resp.Directive, EnvironmentID: resp.EnvironmentID}
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = resp.Body.Close() }()

	if resp.NotModified {
		if !resp.Conditional {
			return result, fmt.Errorf("%w: a 304 answered a request for everything", pipeline.ErrInvalidData)
		}
		result.Data = &pipeline.ChangeSet{Intent: pipeline.None}
		session.Describe(&result, resp.Upstream)
		return result, nil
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
	session.Describe(&result, resp.Upstream)
	if outcome.Data != nil {
		req.ETag = resp.Header.Get("ETag")
		if outcome.Data.Intent != pipeline.None {
			req.Basis = outcome.Data.Selector.State
		}
	}
	return result, nil
}

func (p *poller) read(ctx context.Context, giveUp context.CancelCauseFunc, resp wire.Response) (protocol.Outcome, error) {
	raw := &progressReader{ctx: ctx, r: resp.Body}
	if p.timeout == 0 {
		raw.stall = time.AfterFunc(link.StallLimit, func() { giveUp(wire.Timeout("the poll made no progress", link.StallLimit)) })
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
