package flagpipe_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	tick   = time.Nanosecond
	second = time.Second
	minute = time.Minute
)

var (
	errDown      = errors.New("down")
	errForbidden = pipeline.Terminal(errors.New("forbidden"))

	script = pipelinetest.NewScript
	send   = pipelinetest.Send
	sleep  = pipelinetest.Sleep
	end    = pipelinetest.Return
)

type (
	config = flagpipe.Config
	step   = pipelinetest.Step
	result = pipeline.Result
)

func sources(list ...pipeline.Source) []pipeline.Source { return list }

// changeSet reads items such as "a=1", the flag a at version 1, and "-a".
func changeSet(intent pipeline.Intent, selector string, items ...string) *pipeline.ChangeSet {
	set := &pipeline.ChangeSet{Intent: intent, Selector: pipeline.Selector{State: selector}}
	for _, item := range items {
		if key, deleted := strings.CutPrefix(item, "-"); deleted {
			set.Changes = append(set.Changes, pipeline.Delete(pipeline.KindFlag, key, 99))
			continue
		}
		key, value, _ := strings.Cut(item, "=")
		var version int
		_, _ = fmt.Sscan(value, &version)
		set.Changes = append(set.Changes, pipeline.Put(pipeline.KindFlag, key, version, []byte(value)))
	}
	return set
}

func full(selector string, items ...string) step {
	return send(result{Data: changeSet(pipeline.Full, selector, items...)})
}

func partial(selector string, items ...string) step {
	return send(result{Data: changeSet(pipeline.Partial, selector, items...)})
}

func none() step { return send(result{Data: changeSet(pipeline.None, "")}) }

func ttl(d time.Duration) *pipeline.Directive { return &pipeline.Directive{TTL: d} }

func directive(d time.Duration) step { return send(result{Fallback: ttl(d)}) }

func failures(n int) []step { return slices.Repeat([]step{end(errDown)}, n) }

// itemsOf is the reverse of changeSet.
func itemsOf(changes []pipeline.Change) string {
	var items []string
	for _, c := range changes {
		if c.Deleted {
			items = append(items, "-"+c.Key)
		} else {
			items = append(items, c.Key+"="+string(c.Object))
		}
	}
	return strings.Join(items, " ")
}

func contentOf(s *store.Snapshot) string { return itemsOf(s.Diff(nil)) }

// A scene is a pipeline that runs in synctest's time.
type scene struct {
	*flagpipe.Composite
	t      *testing.T
	began  time.Time
	logs   testkit.Logs
	cancel context.CancelFunc
	done   chan struct{}
	err    error // Run's, once done is closed
}

// story runs a test in synctest's time.
func story(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// stage makes a scene that is not running yet.
func stage(t *testing.T, cfg config) *scene {
	s := &scene{t: t, began: time.Now(), done: make(chan struct{})}
	cfg.Logger = s.logs.Logger()
	var err error
	s.Composite, err = flagpipe.New(cfg)
	require.NoError(t, err)
	return s
}

func (s *scene) run() *scene {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(s.t.Context())
	go func() {
		defer close(s.done)
		s.err = s.Run(ctx)
	}()
	s.t.Cleanup(func() { <-s.done })
	synctest.Wait()
	return s
}

func play(t *testing.T, cfg config) *scene { return stage(t, cfg).run() }

// at moves on to the given time since the scene began.
func (s *scene) at(elapsed time.Duration) *scene {
	s.t.Helper()
	require.GreaterOrEqual(s.t, elapsed, time.Since(s.began), "the story goes back in time")
	time.Sleep(time.Until(s.began.Add(elapsed)))
	synctest.Wait()
	return s
}

// then has a source take more steps, now.
func (s *scene) then(source *pipelinetest.Script, steps ...step) *scene {
	source.Add(steps...)
	synctest.Wait()
	return s
}

func (s *scene) stop() {
	s.t.Helper()
	s.cancel()
	<-s.done
	require.NoError(s.t, s.err)
}

func (s *scene) returned() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// summary puts a status in words, such as "valid ready fallback on v1".
func summary(status flagpipe.Status) string {
	text := string(status.State)
	if status.Ready {
		text += " ready"
	}
	if status.Fallback {
		text += " fallback"
	}
	if status.Source != "" {
		text += " on " + status.Source
	}
	return text
}

func (s *scene) is(want string) *scene {
	s.t.Helper()
	require.Equal(s.t, want, summary(s.Status()), "after %v; logs:\n%s", time.Since(s.began), &s.logs)
	return s
}

func (s *scene) holds(want string) *scene {
	s.t.Helper()
	require.Equal(s.t, want, contentOf(s.Snapshot()))
	return s
}

// standings are those of the synchronizers and the FDv1 sources.
func (s *scene) standings(want string) *scene {
	s.t.Helper()
	var got []string
	for _, source := range s.Status().Sources {
		if source.Role != monitor.Initializer {
			got = append(got, string(source.Standing))
		}
	}
	require.Equal(s.t, want, strings.Join(got, " "))
	return s
}

// starts returns when each of a source's attempts began, since the scene did.
func (s *scene) starts(source *pipelinetest.Script) (starts []time.Duration) {
	for _, a := range source.Attempts() {
		starts = append(starts, a.Started.Sub(s.began))
	}
	return starts
}

// waits returns the time between each attempt's end and the next one's start.
func waits(source *pipelinetest.Script) (waits []time.Duration) {
	attempts := source.Attempts()
	for i := 1; i < len(attempts); i++ {
		waits = append(waits, attempts[i].Started.Sub(attempts[i-1].Ended))
	}
	return waits
}

func selectorsSent(source *pipelinetest.Script) (states []string) {
	for _, a := range source.Attempts() {
		states = append(states, a.Selector.State)
	}
	return states
}

func requireWithin(t *testing.T, least, most, got time.Duration) {
	t.Helper()
	require.True(t, least <= got && got <= most, "%v is not in [%v, %v]", got, least, most)
}

// slowToStop makes a source take a while to return after it is cancelled.
func slowToStop(source pipeline.Source, delay time.Duration) pipeline.Source {
	return pipeline.NewSource(source.Name(), func(ctx context.Context, req pipeline.Request, out chan<- result) error {
		defer time.Sleep(delay)
		return source.Run(ctx, req, out)
	})
}
