package natsfeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/flagpipe/flagpipe/pipeline"
)

// environmentOf gives the value of the environmentHeader.
func environmentOf(p pipeline.Provenance) string {
	text, _ := pipeline.Provenance{Environment: p.Environment, Filter: p.Filter}.MarshalText() // it never fails
	return string(text)
}

// openOwnStream opens the stream, unless a successor or another environment has it.
func (p *publisher) openOwnStream(ctx context.Context, js jetstream.JetStream, ours pipeline.Provenance) (jetstream.Stream, error) {
	stream, theirs, err := p.inspect(ctx, js)
	// A publisher of an earlier release names its environment only in its beats.
	if err == nil && theirs.Trust != 0 && theirs.Environment == "" && ours.Environment != "" {
		var heard pipeline.Provenance
		if heard, err = p.listen(ctx, js); err == nil {
			stream, theirs, err = p.inspect(ctx, js) // it may have been written meanwhile
		}
		theirs.Environment = cmp.Or(theirs.Environment, heard.Environment)
	}
	if err != nil {
		return nil, err
	}
	if err := ours.AsCopy().MayReplace(theirs, pipeline.Comparison{Same: true}); err != nil {
		return nil, fmt.Errorf("not taking over the stream %q: %w; set another Stream, or stop its publisher and purge it", p.cfg.Stream, err)
	}
	return stream, nil
}

// inspect opens the stream. The record is zero unless another publisher wrote to it last.
func (p *publisher) inspect(ctx context.Context, js jetstream.JetStream) (stream jetstream.Stream, theirs pipeline.Provenance, err error) {
	stream, err = openStream(ctx, js, p.cfg)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return stream, theirs, err
	}
	switch last, err := stream.GetLastMsgForSubject(ctx, logPrefix(p.cfg.Stream)+">"); {
	case err != nil:
		return nil, theirs, fmt.Errorf("reading the stream's last message: %w", err)
	case strings.HasPrefix(last.Subject, logPrefix(p.cfg.Stream)+p.id):
		return stream, theirs, nil
	case p.claimed:
		return nil, theirs, ErrReplaced
	default:
		err = theirs.UnmarshalText([]byte(last.Header.Get(environmentHeader)))
		return stream, theirs, err
	}
}

// listen returns the record in the next beat, or a zero one if the stream's publisher is dead.
func (p *publisher) listen(ctx context.Context, js jetstream.JetStream) (pipeline.Provenance, error) {
	beats, err := js.Conn().SubscribeSync(beatSubject(p.cfg.Stream))
	if err != nil {
		return pipeline.Provenance{}, fmt.Errorf("listening for a beat: %w", err)
	}
	defer beats.Unsubscribe() //nolint:errcheck // a broken connection shows in the next request
	ctx, cancel := context.WithTimeout(ctx, p.cfg.DeadAfter)
	defer cancel()
	switch msg, err := beats.NextMsgWithContext(ctx); {
	case errors.Is(err, context.DeadlineExceeded):
		return pipeline.Provenance{}, nil
	case err != nil:
		return pipeline.Provenance{}, fmt.Errorf("listening for a beat: %w", err)
	default:
		b, err := parseBeat(msg.Data)
		return b.Provenance, err
	}
}
