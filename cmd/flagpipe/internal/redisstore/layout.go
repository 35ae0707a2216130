package redisstore

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"
	"github.com/redis/go-redis/v9"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/persist"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A layout is an environment's prefix, and gives its keys.
type layout string

func (l layout) hash(kind pipeline.Kind) string {
	if kind == pipeline.KindSegment {
		return string(l) + ":segments"
	}
	return string(l) + ":features"
}

func (l layout) initialized() string       { return string(l) + ":$inited" }
func (l layout) bigSegmentsSynced() string { return string(l) + ":big_segments_synchronized_on" }

// Only flagpipe knows these two.
func (l layout) lease() string { return string(l) + ":$flagpipe-lease" }
func (l layout) index() string { return string(l) + ":$flagpipe-overrides" }

// watched are the keys that a transaction depends on.
func (l layout) watched() []string {
	return []string{l.hash(pipeline.KindFlag), l.hash(pipeline.KindSegment), l.lease(), l.index()}
}

// A field is what Redis holds of one item. Either part may be nil.
type field struct {
	id               pipeline.ItemID
	server, override []byte
}

func fieldOf(id pipeline.ItemID, text string) field {
	if text == "" {
		return field{id: id}
	}
	server, override := label.Unmark(pipeline.Put(id.Kind, id.Key, label.FirstRaised, []byte(text)))
	return field{id, server.Object, override.Object}
}

// readFields returns a field for each id, also if Redis has none.
func (l layout) readFields(ctx context.Context, r redis.Cmdable, ids []pipeline.ItemID) (map[pipeline.ItemID]field, error) {
	pipe := r.Pipeline()
	texts := map[pipeline.ItemID]*redis.StringCmd{}
	for _, id := range ids {
		texts[id] = pipe.HGet(ctx, l.hash(id.Kind), id.Key)
	}
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	fields := map[pipeline.ItemID]field{}
	for id, text := range texts {
		if err := text.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		fields[id] = fieldOf(id, text.Val())
	}
	return fields, nil
}

func (l layout) write(ctx context.Context, pipe redis.Pipeliner, f field) {
	switch hash := l.hash(f.id.Kind); {
	case f.override != nil:
		version := max(f.serverItem().Version, 0)
		override, mark := pipeline.Item{Kind: f.id.Kind, Key: f.id.Key, Object: f.override}, persist.OverrideMark(f.id)
		pipe.HSet(ctx, hash, f.id.Key, []byte(label.Marked(override, f.server, version).Object), mark.Key, tombstone(mark, version))
	case f.server != nil:
		pipe.HSet(ctx, hash, f.id.Key, f.server)
	default:
		pipe.HDel(ctx, hash, f.id.Key)
	}
}

// serverItem takes what does not parse for missing, so that it is written anew.
func (f field) serverItem() pipeline.Change {
	var head struct {
		Version int  `json:"version"`
		Deleted bool `json:"deleted"`
	}
	switch err := json.Unmarshal(f.server, &head); {
	case err != nil:
		return persist.Missing(f.id)
	case head.Deleted:
		return pipeline.Delete(f.id.Kind, f.id.Key, head.Version)
	default:
		return pipeline.Put(f.id.Kind, f.id.Key, head.Version, f.server)
	}
}

func tombstone(id pipeline.ItemID, version int) []byte {
	return textOf(pipeline.Delete(id.Kind, id.Key, version))
}

// textOf writes a tombstone as the Relay Proxy does: with every field, which PHP needs.
func textOf(item pipeline.Change) []byte {
	const key = "$deleted"
	text, codec := []byte(item.Object), ldmodel.NewJSONDataModelSerialization()
	if item.Deleted && item.Kind == pipeline.KindSegment {
		text, _ = codec.MarshalSegment(ldmodel.Segment{Key: key, Version: item.Version, Deleted: true}) // an empty item always marshals
	} else if item.Deleted {
		text, _ = codec.MarshalFeatureFlag(ldmodel.FeatureFlag{Key: key, Version: item.Version, Deleted: true})
	}
	return text
}
