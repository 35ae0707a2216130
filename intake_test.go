package flagpipe_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

func TestData(t *testing.T) {
	story(t, "a Full replaces, a Partial goes in order whatever its versions, a None keeps", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=5", "b=1"))
		s := play(t, config{Synchronizers: sources(v2)}).holds("a=5 b=1")
		s.then(v2, partial("s2", "a=9", "a=2", "-b", "c=1", "-c", "c=3")).holds("a=2 c=3")
		s.at(second).then(v2, send(result{Data: changeSet(pipeline.None, "ignored", "d=1")})).holds("a=2 c=3")
		assert.Equal(t, "s2", s.Snapshot().Selector().State)
		assert.Equal(t, time.Now(), s.Status().ConfirmedAt)
		s.then(v2, full("s3", "z=1")).holds("z=1")
		assert.EqualValues(t, 4, s.Status().Counts.ChangeSets)
	})

	story(t, "data without a selector clears it, so FDv2 then asks for everything", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), end(nil), directive(minute), sleep(tick), full("s2"))
		s := play(t, config{Synchronizers: sources(v2), FDv1: sources(script("v1", full("", "a=1")))})
		s.at(2 * minute)
		assert.Equal(t, []string{"", "s1", ""}, selectorsSent(v2))
	})

	story(t, "a selector in the request is a basis for a Partial or a None", func(t *testing.T) {
		v2 := script("v2", full("s1", "a=1"), end(nil), partial("s2", "b=1"), end(errDown), none())
		play(t, config{Synchronizers: sources(v2)}).at(minute).is("valid ready on v2").holds("a=1 b=1")
	})

	story(t, "a Full of an earlier attempt is no basis", func(t *testing.T) {
		v2 := script("v2", full("", "a=1"), partial("", "b=1"), end(nil), partial("", "c=1"))
		s := play(t, config{Synchronizers: sources(v2)}).at(second).is("interrupted ready on v2").holds("a=1 b=1")
		require.ErrorIs(t, s.Status().LastError, pipeline.ErrInvalidData)
	})

	story(t, "the environment ID is the latest that was reported", func(t *testing.T) {
		v2 := script("v2", send(result{Data: changeSet(pipeline.Full, "s1"), EnvironmentID: "production"}), none())
		assert.Equal(t, "production", play(t, config{Synchronizers: sources(v2)}).Status().EnvironmentID)
	})
}

func TestInvalidData(t *testing.T) {
	withChange := func(c pipeline.Change) *pipeline.ChangeSet {
		set := changeSet(pipeline.Full, "s1", "good=1")
		set.Changes = append(set.Changes, c)
		return set
	}
	for name, set := range map[string]*pipeline.ChangeSet{
		"no intent":               changeSet(0, "s1", "a=1"),
		"a Partial with no basis": changeSet(pipeline.Partial, "s1", "a=1"),
		"a None with no basis":    changeSet(pipeline.None, ""),
		"a put with no object":    withChange(pipeline.Put(pipeline.KindFlag, "a", 1, nil)),
		"a change with no kind":   withChange(pipeline.Delete("", "a", 1)),
	} {
		story(t, name+" fails the source, and nothing of it is applied", func(t *testing.T) {
			v2 := script("v2", send(result{Data: set}))
			s := play(t, config{Synchronizers: sources(v2)}).is("interrupted on v2").holds("")
			require.ErrorIs(t, s.Status().LastError, pipeline.ErrInvalidData)
			assert.NotZero(t, v2.Attempts()[0].Ended)
			assert.Len(t, s.at(second).starts(v2), 2)
		})
	}

	garbled := end(fmt.Errorf("garbled: %w", pipeline.ErrInvalidData))
	noIntent := send(result{Data: &pipeline.ChangeSet{}})
	for name, test := range map[string]struct {
		steps []step
		want  []string
	}{
		"after two failures requests carry no selector, until data is applied": {
			[]step{garbled, noIntent, sleep(tick), end(errDown), full("s2"), end(nil)}, []string{"", "s1", "", "", "s2"}},
		"a Partial between them starts the count again": {
			[]step{garbled, partial("s2"), garbled}, []string{"", "s1", "s2"}},
		"a None between them does not": {
			[]step{garbled, none(), garbled}, []string{"", "s1", ""}},
		"other errors do not count": {
			failures(3), []string{"", "s1", "s1", "s1"}},
	} {
		story(t, name, func(t *testing.T) {
			v2 := script("v2", append([]step{full("s1", "a=1")}, test.steps...)...)
			v2.Add(sleep(tick), full("last"))
			play(t, config{Synchronizers: sources(v2)}).at(minute)
			assert.Equal(t, test.want, selectorsSent(v2))
		})
	}
}

func TestStages(t *testing.T) {
	adding := func(item string) pipeline.Stage {
		return func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			in.Set.Changes = slices.Concat(in.Set.Changes, changeSet(0, "", item).Changes)
			return in.Set, nil
		}
	}

	story(t, "they rewrite in order, and see the source and the data held", func(t *testing.T) {
		var seen []string
		look := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			seen = append(seen, fmt.Sprintf("%s sent %s to %d", in.Source, itemsOf(in.Set.Changes), in.Held.Len()))
			return in.Set, nil
		}
		play(t, config{
			Synchronizers: sources(script("v2", full("s1", "a=1"), partial("s2", "b=1"))),
			Stages:        []pipeline.Stage{adding("x=1"), look, adding("x=2")},
		}).holds("a=1 b=1 x=2")
		assert.Equal(t, []string{"v2 sent a=1 x=1 to 0", "v2 sent b=1 x=1 to 2"}, seen)
	})

	story(t, "a rejection keeps the data and fails the source", func(t *testing.T) {
		errRefused := errors.New("refused")
		guard := func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
			if in.Set.Selector.State == "bad" {
				return in.Set, errRefused
			}
			return in.Set, nil
		}
		v2 := script("v2", full("s1", "a=1"), partial("bad", "-a"), partial("bad", "-a"), full("s2"))
		s := play(t, config{Synchronizers: sources(v2), Stages: []pipeline.Stage{guard}})
		s.is("interrupted ready on v2").holds("a=1")
		require.ErrorIs(t, s.Status().LastError, errRefused)
		s.at(minute)
		assert.Equal(t, []string{"", "s1", ""}, selectorsSent(v2))
	})

	story(t, "what a stage returns is checked too", func(t *testing.T) {
		s := play(t, config{Synchronizers: sources(script("v2", full("s1", "a=1"))), Stages: []pipeline.Stage{adding("x=")}})
		require.ErrorContains(t, s.holds("").Status().LastError, "after stage 1")
	})
}
