package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"gocloud.dev/gcerrors"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

const (
	// redateAfter is how far the date of unchanged flags may fall behind.
	redateAfter  = 5 * time.Minute
	writeTimeout = 5 * time.Minute
)

var (
	errNotACopy  = errors.New("it is not a dated copy of the flags, so it is left alone: delete it, or publish under another key")
	errOvertaken = errors.New("another pod has written it")
)

// Publish keeps the object up with the confirmed flags, without overrides. Every pod may
// run it. A change is written within about two of [Config.Interval], and unchanged flags
// again once their date has moved by five minutes.
//
// It does not replace newer flags, another environment's, or anything but a dated copy,
// such as a file that someone wrote. It does repair a publisher's object that is damaged.
// Faults go to the pipeline's log and are retried, and a dead bucket delays no flag.
//
// It returns an error only for a bad cfg. It returns nil when ctx ends, or once the
// pipeline has stopped and its last flags have had their turn.
func Publish(ctx context.Context, cfg Config, flags *flagpipe.Composite) error {
	cfg, err := cfg.complete()
	if err != nil {
		return err
	}
	if flags == nil {
		return errors.New("bucket: there is no pipeline to publish: make the client first")
	}
	p := publisher{object(cfg), flags}
	flags.Export(ctx, cfg.Interval, func(ctx context.Context, data *store.Snapshot) error { return p.object.named(p.update(ctx, data)) })
	return nil
}

type publisher struct {
	object object
	flags  *flagpipe.Composite
}

// update returns once the object is as new as data, or as anything that has come since.
func (p publisher) update(ctx context.Context, data *store.Snapshot) error {
	var before *stat // from before the last wait
	var justWrote bool
	for {
		now, err := p.object.stat(ctx)
		if err != nil {
			return err
		}
		if latest, status := p.flags.Current(); !status.ConfirmedAt.IsZero() {
			data = latest.WithoutOverrides()
		}
		switch {
		case justWrote: // look again after a wait, since an older pod's upload may be on its way
		case isUpToDate(now.record, now.digest, data):
			return nil
		case before != nil && before.version == now.version:
			err := p.replace(ctx, now, data)
			if errors.Is(err, pipeline.ErrBehind) {
				return nil
			}
			if err != nil && !errors.Is(err, errOvertaken) {
				return err
			}
			before, justWrote = nil, err == nil
			continue
		}
		before, justWrote = &now, false
		select {
		case <-time.After(randomWait(p.object.Interval)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// randomWait is mostly near the limit, and exponentially less often short. In a fleet
// of any size, the first pod then tends to be well ahead of the second.
func randomWait(limit time.Duration) time.Duration {
	return time.Duration(float64(limit) * max(1-rand.ExpFloat64()/12, 0))
}

func isUpToDate(held pipeline.Provenance, digest string, data *store.Snapshot) bool {
	ours := data.Provenance()
	return digest == data.Digest() && !ours.IsForeignTo(held) && ours.ConfirmedAt.Sub(believed(held).ConfirmedAt) < redateAfter
}

// believed drops a date from the future, which readers ignore and which would block every write.
func believed(p pipeline.Provenance) pipeline.Provenance {
	if time.Until(p.ConfirmedAt) > pipeline.ClockAllowance {
		return pipeline.Provenance{Environment: p.Environment, Filter: p.Filter, Trust: pipeline.Unconfirmed}
	}
	return p
}

// replace writes data, if it may and the object is still as seen.
func (p publisher) replace(ctx context.Context, seen stat, data *store.Snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	held, err := p.mayReplace(ctx, seen, data)
	if err != nil {
		return err
	}
	// The record keeps what the object's knew, so that its date never falls.
	record := data.Provenance().AsCopy().Replacing(held, pipeline.Comparison{})
	data = data.Apply(pipeline.ChangeSet{Intent: pipeline.None, Provenance: record})
	var document bytes.Buffer
	if _, err := file.Write(&document, data, file.WriteOptions{Verbatim: true}); err != nil {
		return err
	}
	if err := p.object.checkSize(int64(document.Len())); err != nil {
		return err
	}

	// The slow work is done, so only the upload itself can be overtaken.
	switch now, err := p.object.stat(ctx); {
	case err != nil:
		return err
	case now.version != seen.version:
		return errOvertaken
	}
	err = p.object.upload(ctx, document.Bytes(), data, !seen.exists())
	if !seen.exists() && gcerrors.Code(err) == gcerrors.FailedPrecondition {
		return errOvertaken
	}
	return err
}

// mayReplace asks the rule for copies, and returns the object's record. It downloads the
// object only if the answer depends on the items.
func (p publisher) mayReplace(ctx context.Context, seen stat, data *store.Snapshot) (pipeline.Provenance, error) {
	ours, held := data.Provenance().AsCopy(), believed(seen.record)
	if !seen.exists() {
		return held, nil
	}
	same := seen.digest == data.Digest()
	atBest := ours.MayReplace(held, pipeline.Comparison{Same: same, Higher: true, Added: true})
	atWorst := ours.MayReplace(held, pipeline.Comparison{Same: same, Lower: true, Removed: true})
	if seen.digest != "" && (atBest != nil || atWorst == nil) {
		return held, atBest
	}

	set, err := p.object.download(ctx, seen, file.ReadOptions{Logger: slog.New(slog.DiscardHandler)})
	switch damaged := errors.Is(err, pipeline.ErrInvalidData) && seen.size <= p.object.MaxBytes; {
	case damaged && seen.published:
		return held, atBest
	case damaged:
		return held, fmt.Errorf("%w (%w)", errNotACopy, err)
	case err != nil:
		return held, err
	case set.Provenance.Trust != pipeline.Copied:
		return held, errNotACopy
	}
	set.Provenance = believed(set.Provenance)
	stored := snapshotOf(set)
	if isUpToDate(set.Provenance, stored.Digest(), data) {
		return set.Provenance, pipeline.ErrBehind
	}
	return set.Provenance, data.MayReplace(stored)
}
