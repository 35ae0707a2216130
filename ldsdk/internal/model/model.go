// Package model converts flagpipe's items to the SDK's data model.
package model

import (
	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoreimpl"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"

	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Parsed is a flag or a segment as the SDK evaluates it. Its Item is nil for a
// deleted or missing one.
type Parsed = ldstoretypes.ItemDescriptor

// NotFound is what a store answers for a key that it does not have.
func NotFound() Parsed { return Parsed{}.NotFound() }

// SDKKind returns the SDK's name for a [sdkcheck.Known] kind.
func SDKKind(kind pipeline.Kind) ldstoretypes.DataKind {
	if kind == pipeline.KindSegment {
		return ldstoreimpl.Segments()
	}
	return ldstoreimpl.Features()
}

// KindOf is the inverse of [SDKKind].
func KindOf(kind ldstoretypes.DataKind) (_ pipeline.Kind, known bool) {
	switch kind {
	case ldstoreimpl.Features():
		return pipeline.KindFlag, true
	case ldstoreimpl.Segments():
		return pipeline.KindSegment, true
	default:
		return "", false
	}
}

// Parse runs the SDK's parser on an item of a [sdkcheck.Known] kind. The result has the
// version inside the object, which is the one that a persistent store compares.
func Parse(item pipeline.Item) (Parsed, error) { return SDKKind(item.Kind).Deserialize(item.Object) }

// Needs lists the prerequisites and segments that an item names.
func Needs(p Parsed) []pipeline.ItemID {
	switch item := p.Item.(type) {
	case *ldmodel.FeatureFlag:
		return sdkcheck.FlagNeeds(item)
	case *ldmodel.Segment:
		return sdkcheck.SegmentNeeds(item)
	default:
		return nil
	}
}
