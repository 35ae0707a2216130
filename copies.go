package flagpipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/internal/cache"
	"github.com/flagpipe/flagpipe/internal/intake"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

var errServerIsLive = fmt.Errorf("the server itself is delivering, so %w", pipeline.ErrBehind)

// Offer gives the pipeline a whole copy of the flags that was read beside its sources, as
// from a persistent store. It is taken if [pipeline.Provenance.MayReplace] allows, and
// otherwise the error says why not. Like the cache's data, it makes the pipeline Ready
// and never Valid. name stands for the copy in the history.
func (c *Composite) Offer(ctx context.Context, name string, set pipeline.ChangeSet) error {
	var refusal error
	err := c.do(ctx, func() { refusal = c.loop.takeCopy(ctx, name, set) })
	return cmp.Or(err, refusal)
}

// ExpectOffers keeps [Composite.Run] going when every source is retired before there is
// any data, since [Composite.Offer] may still bring some. Call it before Run.
func (c *Composite) ExpectOffers() { c.loop.expectsOffers.Store(true) }

func (l *loop) takeCopy(ctx context.Context, name string, set pipeline.ChangeSet) error {
	if l.sources.Status().State == Valid && l.data.Data.Provenance().Trust == pipeline.Firsthand {
		return errServerIsLive
	}
	now := time.Now()
	set.Provenance.Verified = false
	var doubt error
	set.Provenance, doubt = l.complete(set.Provenance, now, false)
	if err := l.apply(ctx, intake.Offer{Set: set, Sender: intake.Local, Origin: store.Origin{Source: name, Since: now}}); err != nil {
		return l.clean(explained(err, doubt))
	}
	l.sources.CopyLoaded()
	return nil
}

func (l *loop) begin(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	now, settings := time.Now(), l.cfg.Cache
	l.beginOverrides(ctx, now)
	l.sources.Begin(now, settings.Path != "")
	if settings.Path != "" {
		l.cache = l.openCache(ctx, cache.File{Path: settings.Path, Scope: l.cacheScope}, settings.MaxAge,
			func(set pipeline.ChangeSet, err error) { l.receiveCache(ctx, set, err) })
	}
}

// openCache starts a file's writer, and its reader, which has the loop call receive. Neither
// is in the errgroup, since a file system can hang for good.
func (l *loop) openCache(ctx context.Context, file cache.File, maxAge time.Duration, receive func(pipeline.ChangeSet, error)) *cache.Writer {
	post := func(cmd command) {
		select {
		case l.commands <- cmd:
		case <-ctx.Done():
		}
	}
	// A later run without the stages must not resume from rewritten data.
	writer := cache.NewWriter(l.cfg.disk, file.Path, l.cfg.Logger.With("path", file.Path), len(l.cfg.Stages) == 0, func() {
		go post(func() {}) // the loop publishes after any command
	})
	go writer.Run()
	go func() {
		set, err := l.cfg.disk.Read(file, maxAge)
		post(func() { receive(set, err) })
	}()
	return writer
}

// receiveCache takes the outcome of reading the cache, however late it comes.
func (l *loop) receiveCache(ctx context.Context, set pipeline.ChangeSet, err error) {
	if len(l.cfg.Stages) > 0 {
		set.Selector = pipeline.Selector{} // the stages may have changed since it was written
	}
	if err == nil {
		err = l.takeCopy(ctx, "cache", set)
	}
	switch log := l.cfg.Logger.With("path", l.cfg.Cache.Path); {
	case ctx.Err() != nil:
		return
	case errors.Is(err, cache.ErrMissing):
		log.Debug("no cache yet")
	case errors.Is(err, pipeline.ErrBehind):
		log.Debug("cache read after newer data came")
	case err != nil:
		log.Warn("cache skipped", "error", err)
	default:
		l.cache.Holds(l.forCache())
		log.Info("cache loaded", "items", l.data.Data.Len(), "confirmed_at", set.Provenance.ConfirmedAt)
	}
	l.sources.CacheDone(time.Now())
}

func (l *loop) forCache() cache.Copy { return cache.Copy{Data: l.data.Data, Scope: l.cacheScope} }
