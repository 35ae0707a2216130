package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func Example() {
	main()
	// Output:
	// stream: invalid flag data: stage 1 rejected it: it would remove 20 of 20 items
	// 20 flags are still served
}

// setOf puts the flags named by the letters of puts, after deleting those of deletes.
func setOf(intent pipeline.Intent, deletes, puts string) pipeline.ChangeSet {
	set := pipeline.ChangeSet{Intent: intent}
	for _, key := range deletes {
		set.Changes = append(set.Changes, pipeline.Delete(pipeline.KindFlag, string(key), 1))
	}
	for _, key := range puts {
		set.Changes = append(set.Changes, pipeline.Put(pipeline.KindFlag, string(key), 1, []byte("{}")))
	}
	return set
}

func TestGuard(t *testing.T) {
	for name, test := range map[string]struct {
		held    string
		set     pipeline.ChangeSet
		refused bool
	}{
		"half":                          {"abcd", setOf(pipeline.Partial, "ab", ""), false},
		"more than half":                {"abcd", setOf(pipeline.Partial, "abc", ""), true},
		"repeated and absent deletions": {"abcd", setOf(pipeline.Partial, "aaaxyz", ""), false},
		"deletions that are put back":   {"abcd", setOf(pipeline.Partial, "abcd", "abc"), false},
		"a Full that keeps half":        {"abcd", setOf(pipeline.Full, "", "ab"), false},
		"a Full of other flags":         {"abcd", setOf(pipeline.Full, "", "wxyz"), true},
		"a None":                        {"abcd", setOf(pipeline.None, "", ""), false},
		"too few to judge":              {"abc", setOf(pipeline.Full, "", ""), false},
	} {
		held := new(store.Snapshot).Apply(setOf(pipeline.Full, "", test.held))
		_, err := refuseMassDeletion(4)(t.Context(), pipeline.StageInput{Set: test.set, Held: held})
		assert.Equal(t, test.refused, err != nil, name)
	}
}
