package pipelinetest_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

var errDown = errors.New("the log cannot be reached")

// A logSource follows a dated log of changes, and is correct unless it is given a flaw.
type logSource struct {
	flaw       string
	once       bool // it returns after one change set
	testEnded  <-chan struct{}
	runs, sets atomic.Int32
	lazy       sync.Once
	down       atomic.Bool
	highest    int // of the versions seen

	mu              sync.Mutex
	log             []pipeline.Change
	date, firstDate time.Time
}

func (s *logSource) add(c pipeline.Change, date time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log, s.date, s.firstDate = append(s.log, c), date, cmp.Or(s.firstDate, date)
	return nil
}

func (s *logSource) fixture() pipelinetest.Fixture {
	return pipelinetest.Fixture{
		Source:      pipeline.NewSource("log", s.run),
		Environment: "production",
		PublishAt:   func(item pipeline.Item, at time.Time) error { return s.add(pipeline.Change{Item: item}, at) },
		DeleteItem: func(id pipeline.ItemID, version int) error {
			return s.add(pipeline.Delete(id.Kind, id.Key, version), time.Now())
		},
		SetOutage: func(on bool) error {
			s.down.Store(on)
			return nil
		},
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
		down := s.down.Load()
		s.mu.Lock()
		set := &pipeline.ChangeSet{Intent: intent, Changes: slices.Clone(s.log[sent:])}
		date, firstDate := s.date, s.firstDate
		s.mu.Unlock()
		if down || s.down.Load() {
			if s.flaw == "reconnects in silence, and misses a change" && last != nil {
				sent += len(set.Changes)
			}
			if err := s.fail(ctx, last == nil, out); err != nil {
				return err
			}
			continue
		}
		if sent += len(set.Changes); len(set.Changes) == 0 {
			set.Intent = pipeline.None
		} else {
			s.spoil(set, last)
		}
		result := s.dated(set, date, firstDate)
		if s.flaw == "has a bare first send" && last == nil || s.flaw == "has a bare later send" && last != nil {
			out <- result
		} else if err := pipeline.Send(ctx, out, result); err != nil {
			return err
		}
		if s.flaw == "sends its segments second" && last == nil {
			sent = 0
		} else if s.once {
			return nil
		}
		last, intent = set, pipeline.Partial
	}
	return ctx.Err()
}

// fail answers a failed read. It returns nil to read again.
func (s *logSource) fail(ctx context.Context, first bool, out chan<- pipeline.Result) error {
	switch {
	case s.flaw == "reconnects in silence", s.flaw == "reconnects in silence, and misses a change":
		return nil
	case s.flaw == "confirms through an outage" && !first:
		s.mu.Lock()
		date := s.date
		s.mu.Unlock()
		return pipeline.Send(ctx, out, pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.None}, ConfirmedAt: date})
	case s.flaw == "rides an outage out":
		return pipeline.Send(ctx, out, pipeline.Result{Err: errDown})
	case s.flaw == "sends an empty Full when a read fails", s.flaw == "sends an empty Full if its first read fails" && first:
		return cmp.Or(pipeline.Send(ctx, out, pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full}}), errDown)
	case s.flaw == "marks a passing error Terminal", s.flaw == "marks a failed first read Terminal" && first:
		return pipeline.Terminal(errDown)
	default:
		return errDown
	}
}

func (s *logSource) spoil(set, last *pipeline.ChangeSet) {
	for i := range set.Changes {
		s.spoilItem(&set.Changes[i].Item)
	}
	switch first := &set.Changes[0]; {
	case s.flaw == "ignores a lower version" && last != nil && first.Version < s.highest:
		set.Changes = nil
	case s.flaw == "overflows in silence" && last != nil:
		set.Changes = set.Changes[:min(len(set.Changes), 64)]
	case s.flaw == "drops deletions" && first.Deleted:
		set.Changes = set.Changes[1:]
	case s.flaw == "drops segments", s.flaw == "sends its segments second" && last == nil:
		set.Changes = slices.DeleteFunc(set.Changes, func(c pipeline.Change) bool { return c.Kind == pipeline.KindSegment })
	case s.flaw == "deletes only flags" && first.Deleted:
		first.Kind = pipeline.KindFlag
	case s.flaw == "deletes a key in every kind":
		for _, c := range set.Changes {
			if c.Deleted {
				set.Changes = append(set.Changes, pipeline.Delete(pipeline.KindSegment, c.Key, 0))
			}
		}
	case s.flaw == "drops versions":
		first.Version = 0
	case s.flaw == "garbles objects":
		first.Object = []byte("{")
	case s.flaw == "reuses a buffer" && last != nil && len(last.Changes) > 0:
		last.Changes[0] = *first
	}
}

func (s *logSource) spoilItem(item *pipeline.Item) {
	switch s.flaw {
	case "lowers the case of keys":
		item.Key = strings.ToLower(item.Key)
	case "cuts a key at a dot":
		item.Key, _, _ = strings.Cut(item.Key, ".")
	case "cuts an item at 64 KB":
		item.Object = item.Object[:min(len(item.Object), 64<<10)]
	case "decodes numbers as float64":
		var object map[string]any
		if json.Unmarshal(item.Object, &object) == nil {
			item.Object, _ = json.Marshal(object)
		}
	case "ignores a lower version":
		s.highest = max(s.highest, item.Version)
	}
}

func (s *logSource) dated(set *pipeline.ChangeSet, date, firstDate time.Time) pipeline.Result {
	set.Provenance.Environment = "production"
	switch count, none := s.sets.Add(1), set.Intent == pipeline.None; {
	case s.flaw == "loses the environment":
		set.Provenance.Environment = ""
	case s.flaw == "claims to be Firsthand":
		set.Provenance.Trust = pipeline.Firsthand
	case s.flaw == "dates in the record":
		set.Provenance.ConfirmedAt, date = date, time.Time{}
	case s.flaw == "has a clock that wavers":
		date = date.Add(time.Duration(count%2*4) * time.Second)
	case s.flaw == "dates an old copy as now":
		date = time.Now()
	case s.flaw == "gives no date", s.flaw == "gives a None no date" && none:
		date = time.Time{}
	case s.flaw == "sticks to its first date", s.flaw == "gives a None its first date" && none:
		date = firstDate
	case s.flaw == "dates its data an hour ahead":
		set.Provenance.ConfirmedAt, date = date.Add(time.Hour), time.Time{}
	case s.flaw == "lets its dates go backwards":
		date = date.Add(time.Duration(-count) * time.Minute)
	}
	return pipeline.Result{Data: set, ConfirmedAt: date}
}
