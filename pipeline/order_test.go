package pipeline_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

type (
	record = pipeline.Provenance
	items  = pipeline.Comparison
	option = func(*record)
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

// copyAt is a traced copy that was confirmed so many seconds after noon.
func copyAt(seconds int, options ...option) record {
	r := record{Trust: pipeline.Copied, ConfirmedAt: second(seconds), Traced: true}
	for _, change := range options {
		change(&r)
	}
	return r
}

func revision(n int) option       { return func(r *record) { r.Revision = n } }
func lowered(seconds int) option  { return func(r *record) { r.LoweredAt = second(seconds) } }
func of(name string) option       { return func(r *record) { r.Environment = name } }
func filtered(name string) option { return func(r *record) { r.Filter = pipeline.FilterID(name) } }
func verified(r *record)          { r.Verified = true }
func firsthand(r *record)         { r.Trust = pipeline.Firsthand }
func untraced(r *record)          { r.Traced = false }
func undated(r *record)           { r.ConfirmedAt, r.ReadAt, r.Traced = time.Time{}, r.ConfirmedAt, false }

// The rows follow the table in docs/behaviour.md.
func TestTheRule(t *testing.T) {
	var (
		taken, kept, refused error = nil, pipeline.ErrBehind, pipeline.ErrOtherEnvironment
		file                       = record{Trust: pipeline.Unconfirmed}
		same, level                = items{Same: true}, items{}
		higher, lower, mixed       = items{Higher: true}, items{Lower: true}, items{Higher: true, Lower: true}
		added, removed             = items{Added: true}, items{Removed: true}
	)
	for name, row := range map[string]struct {
		held, offered record
		items         items
		want          error
	}{
		"1: another environment":                       {copyAt(0, of("production")), copyAt(999, of("staging")), higher, refused},
		"1: even on its server's word":                 {copyAt(0, of("production"), verified), copyAt(9, of("staging"), verified, firsthand), higher, refused},
		"1: another filter":                            {copyAt(0, filtered("a")), copyAt(999, filtered("b")), higher, refused},
		"1: a filter, where the key's source had none": {copyAt(0, verified), copyAt(999, filtered("b")), higher, refused},
		"1: a learnt one yields to the key's":          {copyAt(999, of("staging")), copyAt(0, of("production"), verified), lower, taken},
		"1: an unknown one is no reason":               {copyAt(0, of("production"), verified), copyAt(999), higher, taken},
		"2: the server's own word":                     {copyAt(9, revision(9)), copyAt(9, firsthand, revision(1)), lower, taken},
		"2: the same data, however old":                {copyAt(999), copyAt(0), same, taken},
		"2: anything over nothing":                     {record{}, file, added, taken},
		"2: any copy over a file":                      {file, copyAt(-999, undated), lower, taken},
		"3: a file":                                    {copyAt(-999), file, higher, kept},
		"4: over a minute later":                       {copyAt(0, revision(9)), copyAt(61, revision(1)), lower, taken},
		"4: over a minute earlier":                     {copyAt(61, revision(1)), copyAt(0, revision(9)), higher, kept},
		"4: a minute after an undated one's read":      {copyAt(0, undated), copyAt(61), lower, taken},
		"5: a higher revision, dated earlier":          {copyAt(60, revision(1)), copyAt(0, revision(2)), lower, taken},
		"5: a lower revision, dated later":             {copyAt(0, revision(2)), copyAt(60, revision(1), lowered(60)), higher, kept},
		"6: from before a restore":                     {copyAt(10, lowered(10)), copyAt(0), higher, kept},
		"6: lagging behind a restore":                  {copyAt(10, lowered(10)), copyAt(12), higher, kept},
		"6: a restore":                                 {copyAt(0), copyAt(10, lowered(10)), lower, taken},
		"6: a restore that both have seen":             {copyAt(11, lowered(10)), copyAt(12, lowered(12)), lower, kept},
		"6: from between two restores":                 {copyAt(30, lowered(30)), copyAt(10, lowered(0)), higher, kept},
		"6: an old restore is no evidence":             {copyAt(0), copyAt(2, lowered(-999)), lower, kept},
		"7: higher versions, dated earlier":            {copyAt(2), copyAt(0), higher, taken},
		"7: lower versions, dated later":               {copyAt(0), copyAt(2), lower, kept},
		"7: mixed versions":                            {copyAt(0), copyAt(2), mixed, kept},
		"7: a new item, dated earlier":                 {copyAt(2), copyAt(0), added, taken},
		"7: an item not yet made, dated later":         {copyAt(0), copyAt(2), removed, kept},
		"7: a second deletion":                         {copyAt(0, lowered(0)), copyAt(9, lowered(9)), removed, taken},
		"7: an undated store that is newer":            {copyAt(-999, lowered(-1000)), copyAt(0, undated), higher, taken},
		"7: an undated store that is older":            {copyAt(-999), copyAt(0, undated), lower, kept},
		"7: a relay that is newer than that":           {copyAt(0, undated), copyAt(-170), higher, taken},
		"8: a deletion that was not traced":            {copyAt(0), copyAt(2, untraced), removed, taken},
		"8: equal versions, dated later":               {copyAt(0), copyAt(2), level, taken},
		"8: equal versions, dated earlier":             {copyAt(2), copyAt(0), level, kept},
	} {
		require.ErrorIs(t, row.offered.MayReplace(row.held, row.items), row.want, name)
	}
}

func TestTheRecordAfterAReplacement(t *testing.T) {
	for name, row := range map[string]struct {
		held, offered record
		items         items
		want          record
	}{
		"the date does not fall":       {copyAt(2, of("a"), verified), copyAt(0), items{Higher: true}, copyAt(2, of("a"), verified)},
		"the same data keeps the most": {copyAt(9, revision(3), lowered(9)), copyAt(0, revision(1)), items{Same: true}, copyAt(9, revision(3), lowered(9))},
		"another environment's goes":   {copyAt(9, of("a"), lowered(9)), copyAt(0, of("b"), verified), items{}, copyAt(0, of("b"), verified)},
		"the server lowers a version":  {copyAt(0, revision(1)), copyAt(9, firsthand, revision(2)), items{Lower: true}, copyAt(9, firsthand, revision(2), lowered(9))},
		"the server confirms":          {copyAt(0, revision(2), lowered(0)), copyAt(9, firsthand), items{Same: true}, copyAt(9, firsthand, revision(2), lowered(0))},
		"the revision falls":           {copyAt(0, revision(9)), copyAt(9, firsthand, revision(1)), items{}, copyAt(9, firsthand, lowered(9))},
		"and is left out for a while":  {copyAt(9, lowered(9)), copyAt(99, firsthand, revision(2)), items{Higher: true}, copyAt(99, firsthand, lowered(9))},
		"until it can be compared":     {copyAt(9, lowered(9)), copyAt(199, firsthand, revision(2)), items{Higher: true}, copyAt(199, firsthand, revision(2), lowered(9))},
	} {
		assert.Equal(t, row.want, row.offered.Replacing(row.held, row.items), name)
	}
}

func TestARecordAsText(t *testing.T) {
	whole := copyAt(1, of("a b=\n\u00e9"), filtered("web"), revision(7), lowered(0), verified, firsthand)
	whole.ReadAt, whole.Digest = second(2), "0f3a"
	for _, want := range []record{whole, copyAt(0, undated), {Trust: pipeline.Unconfirmed}} {
		text, err := want.MarshalText()
		require.NoError(t, err)
		assert.Regexp(t, `^[ -~]*$`, string(text))
		var got record
		require.NoError(t, got.UnmarshalText(append(text, " from=a-later-release"...)))
		for _, at := range []*time.Time{&got.ConfirmedAt, &got.ReadAt, &got.LoweredAt} {
			*at = at.UTC()
		}
		assert.Equal(t, want.AsCopy(), got)
	}
	require.ErrorContains(t, new(record).UnmarshalText([]byte("at=noon")), `"at=noon"`)
}

func TestARecordByOurClock(t *testing.T) {
	for ahead, want := range map[int]int{0: 0, 3600: 0, -3: -3, -3600: -5} {
		got := copyAt(ahead, lowered(ahead-10)).ByOurClock(time.Minute, second(60))
		assert.Equal(t, copyAt(want, lowered(want-10)), got, "a clock %d s ahead", ahead)
	}
}
