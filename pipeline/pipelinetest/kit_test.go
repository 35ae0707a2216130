package pipelinetest_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A logSource follows a log of changes, and is correct unless it is given a flaw.
type logSource struct {
	flaw      string
	testEnded <-chan struct{}
	runs      atomic.Int32
	lazy      sync.Once

	mu  sync.Mutex
	log []pipeline.Change
}

func (s *logSource) add(c pipeline.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, c)
	return nil
}

func (s *logSource) fixture() pipelinetest.Fixture {
	return pipelinetest.Fixture{
		Source:     pipeline.NewSource("log", s.run),
		Publish:    func(item pipeline.Item) error { return s.add(pipeline.Change{Item: item}) },
		DeleteItem: func(id pipeline.ItemID, version int) error { return s.add(pipeline.Delete(id.Kind, id.Key, version)) },
	}
}

func (s *logSource) run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	intent := pipeline.Full
	switch first := s.runs.Add(1) == 1; {
	case s.flaw == "starts with a Partial" && req.Selector.State == "",
		s.flaw == "trusts any selector" && req.Selector.State != "":
		intent = pipeline.Partial
	case s.flaw == "runs once" && !first:
		return errors.New("already used")
	case s.flaw == "panics":
		panic("oops")
	case s.flaw == "ignores its context":
		defer time.Sleep(3 * time.Second)
	case s.flaw == "closes the channel":
		defer close(out)
	case s.flaw == "leaks":
		go func() { <-s.testEnded }()
	case s.flaw == "shares a lazy client":
		s.lazy.Do(func() { go func() { <-s.testEnded }() })
	case s.flaw == "sends late":
		defer func() {
			go func() {
				select {
				case out <- pipeline.Result{}:
				case <-time.After(time.Second):
				}
			}()
		}()
	}
	return s.follow(ctx, intent, out)
}

func (s *logSource) follow(ctx context.Context, intent pipeline.Intent, out chan<- pipeline.Result) error {
	var last *pipeline.ChangeSet
	for sent := 0; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		s.mu.Lock()
		set := &pipeline.ChangeSet{Intent: intent, Changes: slices.Clone(s.log[sent:])}
		s.mu.Unlock()
		if sent += len(set.Changes); len(set.Changes) == 0 {
			continue
		}
		switch {
		case s.flaw == "drops deletions" && set.Changes[0].Deleted:
			continue
		case s.flaw == "drops segments":
			set.Changes = slices.DeleteFunc(set.Changes, func(c pipeline.Change) bool { return c.Kind == pipeline.KindSegment })
		case s.flaw == "deletes only flags" && set.Changes[0].Deleted:
			set.Changes[0].Kind = pipeline.KindFlag
		case s.flaw == "deletes a key in every kind" && set.Changes[0].Deleted:
			set.Changes = append(set.Changes, pipeline.Delete(pipeline.KindSegment, set.Changes[0].Key, 0))
		case s.flaw == "drops versions":
			set.Changes[0].Version = 0
		case s.flaw == "garbles objects":
			set.Changes[0].Object = []byte("{")
		case s.flaw == "reuses a buffer" && last != nil:
			clear(last.Changes[0].Object)
		}
		if s.flaw == "has a bare first send" && last == nil || s.flaw == "has a bare later send" && last != nil {
			out <- pipeline.Result{Data: set}
		} else if err := pipeline.Send(ctx, out, pipeline.Result{Data: set}); err != nil {
			return err
		}
		last, intent = set, pipeline.Partial
	}
	return ctx.Err()
}

var brokenRule = regexp.MustCompile(`broken rule "([^"]+)"`)

func TestEachFlawIsNamedByItsRule(t *testing.T) {
	const (
		delivers = "delivers what is published"
		stops    = "stops promptly when cancelled"
		foreign  = "answers a foreign selector with a Full"
	)
	for flaw, want := range map[string][]string{
		"none":                  nil,
		"shares a lazy client":  nil,
		"drops deletions":       {delivers},
		"drops versions":        {delivers},
		"garbles objects":       {delivers},
		"panics":                {delivers, foreign},
		"starts with a Partial": {"answers no selector with a Full"},
		"trusts any selector":   {foreign},
		"ignores its context":   {stops},
		"has a bare first send": {stops},
		"has a bare later send": {stops},
		"sends late":            {"sends nothing after returning"},
		"closes the channel":    {"never closes the channel"},
		"runs once":             {"can run again"},
		"reuses a buffer":       {"does not touch bytes that it has handed over"},
		"leaks":                 {"leaks no goroutine"},
	} {
		t.Run(flaw, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := pipelinetest.TestSource(func() pipelinetest.Fixture {
					return (&logSource{flaw: flaw, testEnded: t.Context().Done()}).fixture()
				})
				var got []string
				if err != nil {
					for _, match := range brokenRule.FindAllStringSubmatch(err.Error(), -1) {
						got = append(got, match[1])
					}
				}
				assert.Equal(t, want, got, "%v", err)
				time.Sleep(time.Minute) // for the flawed source's stragglers
			})
		})
	}
}

func TestOtherKindsAreCheckedForAFixtureThatHasThem(t *testing.T) {
	for flaw, want := range map[string]string{
		"none":                        "",
		"drops segments":              `the segment "a" is missing`,
		"deletes only flags":          `the segment "a" should not be there`,
		"deletes a key in every kind": `the segment "b" is missing`,
	} {
		t.Run(flaw, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				require.NoError(t, pipelinetest.TestSource(func() pipelinetest.Fixture { return (&logSource{flaw: flaw}).fixture() }), "with flags alone")

				err := pipelinetest.TestSource(func() pipelinetest.Fixture {
					fixture := (&logSource{flaw: flaw}).fixture()
					fixture.OtherKinds = []pipeline.Kind{pipeline.KindSegment, "setting"}
					return fixture
				})
				if want == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, `broken rule "delivers what is published"`)
					require.ErrorContains(t, err, want)
				}
			})
		})
	}
}

func TestAFixturesErrorIsReported(t *testing.T) {
	errBroker := errors.New("the broker is down")
	require.ErrorIs(t, pipelinetest.TestSource(func() pipelinetest.Fixture {
		return pipelinetest.Fixture{Publish: func(pipeline.Item) error { return errBroker }}
	}), errBroker)
}
