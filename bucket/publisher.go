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
// It does not replace another environment's flags, those that the rule for copies finds newer,
// or a file that someone wrote. Within about four of Interval, in an outage too, it puts back
// an object that is missing, blank, or a publisher's and damaged. Damage that keeps both the size
// and the metadata is repaired only by the next write.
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
	p := &publisher{object: object(cfg), flags: flags}
	for idle := true; idle && ctx.Err() == nil; {
		idle = p.exportUntilIdle(ctx)
	}
	return nil
}

type publisher struct {
	object object
	flags  *flagpipe.Composite
	// Once the object has been found newer than some data, it is not downloaded again for that data.
	newerVersion string
	olderData    *store.Snapshot
}

// exportUntilIdle reports whether it ended for want of news. In an outage nothing is confirmed,
// so only a new Export looks at the object again.
func (p *publisher) exportUntilIdle(ctx context.Context) bool {
	round, end := context.WithCancel(ctx)
	defer end()
	idleAfter := 2 * p.object.Interval
	idle := time.AfterFunc(idleAfter, end)
	defer idle.Stop()
	p.flags.Export(round, p.object.Interval, func(_ context.Context, data *store.Snapshot) error {
		idle.Stop()
		if err := p.update(ctx, data); err != nil {
			return p.object.named(err) // Export retries
		}
		idle.Reset(idleAfter)
		return nil
	})
	return round.Err() != nil
}

// update returns once the object is at least as new as the pipeline's latest data.
func (p *publisher) update(ctx context.Context, data *store.Snapshot) error {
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
		case isUpToDate(now.record, now.digest, data), now.version == p.newerVersion && data == p.olderData:
			return nil
		case before != nil && before.version == now.version:
			err := p.replace(ctx, now, data)
			if errors.Is(err, pipeline.ErrBehind) {
				p.newerVersion, p.olderData = now.version, data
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
func (p *publisher) replace(ctx context.Context, seen stat, data *store.Snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	held, err := p.mayReplace(ctx, seen, data)
	if err != nil {
		return err
	}
	// The new record builds on the object's, so that the date never falls.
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
func (p *publisher) mayReplace(ctx context.Context, seen stat, data *store.Snapshot) (pipeline.Provenance, error) {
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

	doc, err := p.object.download(ctx, seen)
	if err != nil {
		return held, err
	}
	set, err := doc.read(ctx, file.ReadOptions{Logger: slog.New(slog.DiscardHandler)})
	switch damaged := errors.Is(err, pipeline.ErrInvalidData); {
	case damaged && seen.published:
		return held, atBest
	case damaged && (doc.isPublished() || doc.isBlank()):
		held = pipeline.Provenance{Environment: doc.environment()}
		return held, ours.MayReplace(held, pipeline.Comparison{})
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
