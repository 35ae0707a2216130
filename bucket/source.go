package bucket

import (
	"context"
	"errors"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

var errMissing = errors.New("it does not exist: check the bucket and the key, and that something publishes there")

// AsBackup is the [flagpipe.LaunchDarkly] preset with the object as its backup:
//
//	system := ldsdk.Custom(options, bucket.AsBackup(object))
func AsBackup(cfg Config) func(flagpipe.Options) (flagpipe.Config, error) {
	return func(options flagpipe.Options) (flagpipe.Config, error) {
		source, err := NewSource(cfg)
		if err != nil {
			return flagpipe.Config{}, err
		}
		preset, err := flagpipe.LaunchDarkly(options)
		preset.Backups = append(preset.Backups, source)
		return preset, err
	}
}

// NewSource returns a source, for one pipeline, that reads the object as [file.Read] does.
// As a synchronizer it looks every [Config.Interval], and downloads the object only if the
// flags in it have changed. A missing or invalid object is an error, and the data held stays.
//
// What [Publish] wrote is a copy, as old as it says, and so is an unedited dump. Any other
// flag file gives only defaults beside a server. If the bucket is the only source, each
// upload by a person applies, a dump too, as a file on disk does. A dated "dump --compact"
// cannot be told from what Publish wrote, so it is always a copy, and an edit of it is damage.
func NewSource(cfg Config) (pipeline.Source, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	r := &reader{object: object(cfg)}
	return pipeline.NewSource(cfg.Name, r.run), nil
}

type reader struct {
	object object
	last   download
}

// A download is what a reader remembers of its last download, from attempt to attempt.
type download struct {
	version  string
	invalid  error
	selector pipeline.Selector
	record   pipeline.Provenance
	digest   string // only of a dated copy
}

func (r *reader) run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	held := req.Selector.State != "" && req.Selector == r.last.selector
	var delivered bool
	return pipeline.NewPoller(r.object.Name, r.object.Interval, func(ctx context.Context, req pipeline.Request) (pipeline.Result, error) {
		set, err := r.read(ctx, req, held)
		switch err = r.object.named(err); {
		case err == nil:
			held, delivered = true, true
			return pipeline.Result{Data: &set}, nil
		case delivered: // a new attempt might have to download the same flags again
			return pipeline.Result{Err: err}, nil
		default:
			return pipeline.Result{}, err
		}
	}).Run(ctx, req, out)
}

// read gives a None in place of a download if it can. held means that the loop has the flags of the last one.
func (r *reader) read(ctx context.Context, req pipeline.Request, held bool) (pipeline.ChangeSet, error) {
	now, err := r.object.stat(ctx)
	switch unchanged := now.version == r.last.version; {
	case err != nil:
		return pipeline.ChangeSet{}, err
	case !now.exists():
		return pipeline.ChangeSet{}, errMissing
	case unchanged && r.last.invalid != nil:
		return pipeline.ChangeSet{}, r.last.invalid
	case held && unchanged:
		return pipeline.ChangeSet{Intent: pipeline.None, Provenance: r.last.record}, nil
	case held && r.last.isRedatedBy(now):
		r.last.version, r.last.record.ConfirmedAt = now.version, now.record.ConfirmedAt
		return pipeline.ChangeSet{Intent: pipeline.None, Provenance: r.last.record}, nil
	}

	set, err := r.fetch(ctx, req, now)
	switch {
	case errors.Is(err, pipeline.ErrInvalidData):
		r.last = download{version: now.version, invalid: err}
	case err == nil:
		r.last = download{version: now.version, selector: set.Selector, record: set.Provenance}
		if set.Provenance.Trust == pipeline.Copied {
			r.last.digest = snapshotOf(set).Digest()
			logAge(ctx, req, set.Provenance.ConfirmedAt)
		}
	}
	return set, err
}

// fetch downloads the object. If the bucket is the only source, a person's file counts as the
// server's own word, so that it replaces any copy that came before it.
func (r *reader) fetch(ctx context.Context, req pipeline.Request, now stat) (pipeline.ChangeSet, error) {
	doc, err := r.object.download(ctx, now)
	if err != nil {
		return pipeline.ChangeSet{}, err
	}
	standsForServer := req.Alone && !doc.isPublished()
	set, err := doc.read(ctx, file.ReadOptions{Overrides: req.Overrides, Undated: standsForServer, Logger: req.Logger})
	if standsForServer {
		set.Provenance.Trust = pipeline.Firsthand
	}
	return set, err
}

// isRedatedBy reports whether the object now has the same flags, with a later date.
func (d download) isRedatedBy(now stat) bool {
	return d.digest != "" && d.digest == now.digest && !now.record.IsForeignTo(d.record) && now.record.ConfirmedAt.After(d.record.ConfirmedAt)
}

// logAge has a pod that starts from the bucket say how old those flags are.
func logAge(ctx context.Context, req pipeline.Request, confirmedAt time.Time) {
	if req.OneOff && req.Logger != nil && !confirmedAt.IsZero() {
		req.Logger.InfoContext(ctx, "bucket read", "confirmed_at", confirmedAt, "age", time.Since(confirmedAt).Round(time.Second))
	}
}
