package sdkcheck

import (
	"github.com/launchdarkly/go-server-sdk-evaluation/v3/ldmodel"

	"github.com/flagpipe/flagpipe/pipeline"
)

// FlagNeeds lists the prerequisites and segments that a flag names.
func FlagNeeds(flag *ldmodel.FeatureFlag) (ids []pipeline.ItemID) {
	for _, prerequisite := range flag.Prerequisites {
		ids = append(ids, pipeline.ItemID{Kind: pipeline.KindFlag, Key: prerequisite.Key})
	}
	for _, rule := range flag.Rules {
		ids = appendSegments(ids, rule.Clauses)
	}
	return ids
}

// SegmentNeeds lists the segments that a segment names.
func SegmentNeeds(segment *ldmodel.Segment) (ids []pipeline.ItemID) {
	for _, rule := range segment.Rules {
		ids = appendSegments(ids, rule.Clauses)
	}
	return ids
}

func appendSegments(ids []pipeline.ItemID, clauses []ldmodel.Clause) []pipeline.ItemID {
	for _, clause := range clauses {
		if clause.Op != ldmodel.OperatorSegmentMatch {
			continue
		}
		for _, value := range clause.Values {
			if value.IsString() {
				ids = append(ids, pipeline.ItemID{Kind: pipeline.KindSegment, Key: value.StringValue()})
			}
		}
	}
	return ids
}
