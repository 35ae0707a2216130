package modeltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// An actor plays one attempt, and records what it does.
type actor struct {
	*player
	id    int
	out   chan<- pipeline.Result
	basis int // the server's version that a Partial may start from; zero for none
	sends int
}

func (p *player) source(index int) pipeline.Source {
	return pipeline.NewSource(p.rules.names[index], func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		<-p.overridesRead
		a := actor{player: p, id: int(p.attempts.Add(1)) - 1, out: out, basis: req.Selector.Version}
		p.record(event{kind: started, attempt: a.id, source: index, selector: req.Selector})
		if p.Stop.When == stopAfterAttempt && p.Stop.Attempt == a.id {
			time.AfterFunc(p.length(p.Stop.Wait), p.stop)
		}
		if a.id >= len(p.Scripts) {
			return a.behave(ctx)
		}
		return a.play(ctx, p.Scripts[a.id])
	})
}

func (a *actor) play(ctx context.Context, s script) error {
	for _, st := range s.Steps {
		if !sleep(ctx, a.length(st.Wait)) {
			break
		}
		a.send(ctx, st)
	}
	if !sleep(ctx, a.length(s.Wait)) {
		a.linger(s)
	}
	if s.Panics {
		a.record(event{kind: returned, attempt: a.id, fault: fault{Kind: transient}})
		panic("scripted")
	}
	a.record(event{kind: returned, attempt: a.id, fault: s.End})
	return s.End.err()
}

// behave is a source with no faults: it delivers at once, and follows the server.
func (a *actor) behave(ctx context.Context) error {
	a.send(ctx, step{Data: delta})
	select {
	case <-a.lastChange:
		a.send(ctx, step{Data: delta})
	case <-ctx.Done():
	}
	<-ctx.Done()
	a.record(event{kind: returned, attempt: a.id})
	return nil
}

func (a *actor) send(ctx context.Context, st step) {
	r := a.result(st)
	if a.Stop.When == stopOnSend && a.id >= a.Stop.Attempt {
		go a.stop()
	}
	if pipeline.Send(ctx, a.out, r.Result) == nil {
		a.record(event{kind: sent, attempt: a.id, result: r, fault: st.Err})
	}
}

// linger ignores the cancellation for a while, and goes on sending.
func (a *actor) linger(s script) {
	a.record(event{kind: cancelled, attempt: a.id})
	leave := time.After(s.Linger)
	r := a.result(s.Late)
	select {
	case a.out <- r.Result:
		a.record(event{kind: sentLate, attempt: a.id, result: r, fault: s.Late.Err})
		<-leave
	case <-leave:
	}
}

// A tag names one result.
type tag struct{ attempt, send int }

type taggedError struct {
	error
	tag tag
}

func (e taggedError) Unwrap() error { return e.error }

// A taggedResult shows when it counts: its data by OnApplied, and its error in the status.
type taggedResult struct {
	pipeline.Result
	tag tag
}

func (a *actor) result(st step) taggedResult {
	a.sends++
	r := taggedResult{tag: tag{a.id, a.sends}}
	r.OnApplied = func() { a.note(func() { a.lastApplied = r.tag }) }
	if err := st.Err.err(); err != nil {
		r.Err = taggedError{err, r.tag}
	}
	if st.Directive {
		r.Fallback = &pipeline.Directive{TTL: st.TTL}
	}
	if st.Data != noData {
		r.Data = a.changeSet(st)
	}
	return r
}

func (a *actor) changeSet(st step) *pipeline.ChangeSet {
	a.server.change(st.Edits)
	set := a.server.since(a.basis)
	switch st.Data {
	case full:
		set = a.server.since(0)
	case blindPartial:
		set.Intent = pipeline.Partial
	case none:
		set.Intent = pipeline.None // its changes and selector stay, to be ignored
	case noIntent:
		set.Intent = 0
	}
	if st.Data != none {
		a.basis = set.Selector.Version
	}
	if st.Bare {
		set.Selector = pipeline.Selector{}
	}
	if a.Stop.When == stopInStage && a.id >= a.Stop.Attempt {
		st.Order = stopRun
	}
	if st.Order != "" {
		set.Changes = append(set.Changes, pipeline.Delete(kindOrder, string(st.Order), 0))
	}
	return &set
}

func (f fault) err() error {
	var err error
	switch f.Kind {
	case noFault:
		return nil
	case transient:
		err = errors.New("scripted")
	case invalidData:
		err = fmt.Errorf("scripted: %w", pipeline.ErrInvalidData)
	case terminal:
		err = pipeline.Terminal(errors.New("scripted, terminal"))
	}
	if f.RetryAfter > 0 {
		return pipeline.RetryAfter(err, f.RetryAfter)
	}
	return err
}

// An order tells the stages what to do with a change set. It travels as the
// deletion of an item that never exists, so without stages it does nothing.
type order string

const (
	kindOrder pipeline.Kind = "order"

	reject  order = "reject"
	explode order = "panic"
	stopRun order = "stop"
)

func orderIn(set pipeline.ChangeSet) order {
	if n := len(set.Changes); n > 0 && set.Changes[n-1].Kind == kindOrder {
		return order(set.Changes[n-1].Key)
	}
	return ""
}

func hide(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
	in.Set.Changes = slices.DeleteFunc(slices.Clone(in.Set.Changes), func(c pipeline.Change) bool {
		return itemID{c.Kind, c.Key} == hidden
	})
	return in.Set, nil
}

func (p *player) obey(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
	switch orderIn(in.Set) {
	case reject:
		return in.Set, errors.New("scripted rejection")
	case explode:
		panic("scripted")
	case stopRun:
		p.stop()
	}
	return in.Set, nil
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	var elapsed <-chan time.Time
	if d != never {
		elapsed = time.After(d)
	}
	select {
	case <-elapsed:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
