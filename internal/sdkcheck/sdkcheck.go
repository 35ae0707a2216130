// Package sdkcheck tells whether the official Go SDK can parse an item.
package sdkcheck

import (
	"github.com/launchdarkly/go-jsonstream/v3/jreader"
	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Known reports whether SDKs store and evaluate items of this kind. They ignore the others.
func Known(kind pipeline.Kind) bool { return kind == pipeline.KindFlag || kind == pipeline.KindSegment }

// Fault says what and where the fault is in a flag or a segment, or returns nil. The
// SDK's own error names neither, and gives the wanted type as the one found.
func Fault(item pipeline.Item) error {
	r := jreader.NewReader(item.Object)
	switch item.Kind {
	case pipeline.KindFlag:
		ldmodel.UnmarshalFeatureFlagFromJSONReader(&r)
	case pipeline.KindSegment:
		ldmodel.UnmarshalSegmentFromJSONReader(&r)
	}
	return r.Error()
}
