package modeltest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
)

// watched is what one watcher got.
type watched struct {
	updates []flagpipe.Update
	left    bool // its context ended before its channel closed
}

// startWatchers returns a function that lets the watchers read on with no pause,
// and then ends the context of any whose channel is still open.
func (p *player) startWatchers() (dismiss func()) {
	ctx, cancel := context.WithCancel(context.Background())
	playing, finish := context.WithCancel(ctx)
	var group sync.WaitGroup
	prompt := p.composite.Watch(ctx)
	group.Go(func() {
		for u := range prompt {
			p.trace.prompt.updates = append(p.trace.prompt.updates, u)
			p.note(func() { p.current.shown = append(p.current.shown, dataOf(u.Snapshot.WithoutOverrides())) })
		}
		p.trace.prompt.left = ctx.Err() != nil
	})
	p.trace.watchers = make([]watched, len(p.Watchers))
	for i, plan := range p.Watchers {
		group.Go(func() { p.trace.watchers[i] = p.watch(ctx, playing, plan) })
	}
	return func() {
		finish()
		time.Sleep(longestWait) // for the last to join
		cancel()
		group.Wait()
	}
}

func (p *player) watch(ctx, playing context.Context, plan watcherPlan) (w watched) {
	time.Sleep(plan.Join)
	if plan.Leave > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, plan.Leave)
		defer cancel()
	}
	for u := range p.composite.Watch(ctx) {
		w.updates = append(w.updates, u)
		sleep(playing, plan.Pause)
	}
	w.left = ctx.Err() != nil
	return w
}

func checkWatchers(s schedule, t *trace) error {
	if err := t.prompt.check(watcherPlan{}, t); err != nil {
		return err
	}
	// The prompt watcher is the measure of the others, unless a burst outran it too.
	measured := !slices.ContainsFunc(t.instants, func(in instant) bool { return len(in.shown) >= maxLag })
	for i, w := range t.watchers {
		if err := w.check(s.Watchers[i], t); err != nil {
			return err
		}
		if measured {
			if err := w.follows(t.prompt); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w watched) check(plan watcherPlan, t *trace) error {
	var before data
	for i, u := range w.updates {
		after := dataOf(u.Snapshot)
		if want := changesBetween(before, after); !sameChanges(u.Changes, want) {
			return watchersAddUp.broken("update %d leads from %v to %v by %v", i, before, after, u.Changes)
		}
		before = after
	}
	last := t.instants[len(t.instants)-1].view
	switch {
	case w.left && plan.Leave == 0:
		return watchersAddUp.broken("a channel stayed open after Run")
	case w.left:
	case len(w.updates) == 0 || before != last.served || !sameNews(w.updates[len(w.updates)-1].Status, last.status):
		return watchersAddUp.broken("a watcher did not end on the latest, after %d updates", len(w.updates))
	}
	return nil
}

// follows checks that w saw some of what all did, in order, and that it missed
// nothing unless it had fallen behind.
func (w watched) follows(all watched) error {
	rest := all.updates
	for i, u := range w.updates {
		at := slices.IndexFunc(rest, func(v flagpipe.Update) bool { return sameUpdate(u, v) })
		if at < 0 {
			return watchersAddUp.broken("update %d of a slow watcher never happened, or not in that order", i)
		}
		rest = rest[at+1:]
	}
	if n := len(w.updates); n < maxLag && w.missedSomeOf(all) {
		return watchersAddUp.broken("a watcher missed an update, though it got only %d", n)
	}
	return nil
}

func (w watched) missedSomeOf(all watched) bool {
	sinceJoining := all.updates[max(len(all.updates)-len(w.updates), 0):]
	return !w.left && !slices.EqualFunc(w.updates, sinceJoining, sameUpdate)
}

func sameUpdate(a, b flagpipe.Update) bool {
	return a.Snapshot.SameItems(b.Snapshot) && sameNews(a.Status, b.Status)
}

func sameNews(a, b flagpipe.Status) bool {
	return a.State == b.State && a.Ready == b.Ready && a.Source == b.Source &&
		a.RecoversAt.Equal(b.RecoversAt) && a.EnvironmentID == b.EnvironmentID
}

// changesBetween lists the items whose bytes differ, and deletions with the last version held.
func changesBetween(before, after data) (changes []pipeline.Change) {
	for i, id := range itemIDs {
		switch was, is := before.items[i], after.items[i]; {
		case was.object == is.object:
		case is.object == "":
			changes = append(changes, pipeline.Delete(id.kind, id.key, was.version))
		default:
			changes = append(changes, pipeline.Put(id.kind, id.key, is.version, []byte(is.object)))
		}
	}
	return changes
}

// sameChanges allows got any order. want is in the order of itemIDs.
func sameChanges(got, want []pipeline.Change) bool {
	got = slices.SortedFunc(slices.Values(got), func(a, b pipeline.Change) int { return indexOf(a.Item) - indexOf(b.Item) })
	return slices.EqualFunc(got, want, func(a, b pipeline.Change) bool {
		return indexOf(a.Item) == indexOf(b.Item) && a.Version == b.Version && a.Deleted == b.Deleted && string(a.Object) == string(b.Object)
	})
}
