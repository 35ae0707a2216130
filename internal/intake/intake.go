// Package intake takes change sets into the data: through the checks, then the stages,
// then the rule that keeps flags from going backwards, [pipeline.Provenance.MayReplace].
package intake

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An Intake is not safe for concurrent use.
type Intake struct {
	// Data is empty, and has no Trust, until a change set has been applied.
	Data *store.Snapshot
	// Faults are the items for which Data has an earlier version.
	Faults Faults

	// basis is what the running attempt's next change set builds on. It is nil while that must be a Full.
	basis *store.Snapshot
	// passedOver means that basis is older than the data held.
	passedOver bool
	// overtaken means that a local copy has been taken since the attempt began, or last delivered.
	overtaken bool
	// sent is a synchronizer's own data, if the next attempt should resume from that and not
	// from the data held: it has an item that does not parse or a relay's overrides, or is a
	// relay's that is behind.
	sent *store.Snapshot

	stages []pipeline.Stage
	parser func() Parser
	logger *slog.Logger
}

// New returns an intake that holds nothing. parser may return nil.
func New(stages []pipeline.Stage, parser func() Parser, logger *slog.Logger) *Intake {
	return &Intake{Data: &store.Snapshot{}, stages: stages, parser: parser, logger: logger}
}

// Begin starts an attempt, and returns the selector for its request.
func (in *Intake) Begin(sender Sender, resume bool) pipeline.Selector {
	in.basis, in.passedOver, in.overtaken = in.Data, false, false
	if sender == Synchronizer && in.sent != nil && in.sent.Selector().State != "" {
		in.basis = in.sent
	}
	selector := in.basis.Selector()
	if !resume || selector.State == "" {
		in.basis, selector = nil, pipeline.Selector{}
	}
	return selector
}

// A Sender is the kind of source that a change set comes from.
type Sender int

const (
	// Synchronizer is a source whose later change sets build on this one.
	Synchronizer Sender = iota
	// OneOff is an initializer or a backup.
	OneOff
	// Local is a cache or a store, which is read beside the running attempt.
	Local
)

// An Offer is a change set, whose Provenance is complete, and where it comes from.
type Offer struct {
	Set    pipeline.ChangeSet
	Sender Sender
	// Live means that the sender is neither a backup nor a file.
	Live bool
	store.Origin
}

// Take applies the offer whole, and returns what has changed. For a large first load that
// is the set's own list. After an error the server's data is as it was. The error wraps
// [pipeline.ErrBehind] if the set was sound, and only not new enough.
func (in *Intake) Take(ctx context.Context, o Offer) ([]pipeline.Change, error) {
	held, basis := in.Data, in.basis
	if o.Sender == Local || in.passedOver && o.Set.Provenance.Trust == pipeline.Firsthand {
		basis = nil // a change that gives no date must not bring in old data as the server's word
	}
	var relayed *store.Snapshot
	if o.Set.Intent == pipeline.Full || basis == nil {
		o.Set, relayed = takeApart(o, held.RelayOverrides())
	} else {
		o.Set, relayed = takeApart(o, basis.RelayOverrides())
	}
	set, err := in.prepare(ctx, o, basis)
	if err != nil {
		return nil, err
	}
	if set.Intent == pipeline.Full {
		basis = held // so that equal items share their bytes
	}
	if set.Provenance.IsForeignTo(held.Provenance()) { // its data goes, and counts for nothing
		held = &store.Snapshot{}
	}
	c := in.candidate(basis.ApplyFrom(set, o.Origin).WithRelayOverrides(relayed), held)

	if in.overtaken && isOlderAnswer(set.Provenance, held.Provenance(), c.items) {
		return nil, errOvertaken
	}
	err = set.Provenance.MayReplace(held.Provenance(), c.items)
	if o.Sender != Synchronizer && set.Provenance.Trust == pipeline.Unconfirmed && held.Provenance().Trust != 0 {
		err = errOnlyDefaults
	}
	in.follow(o, c, err == nil)
	inForce := relayedAfter(held.RelayOverrides(), relayed, o.Live, err == nil)
	if err != nil {
		in.Data = withRelayed(held, inForce, noOverrides)
		return nil, err
	}

	before := in.Data
	record := set.Provenance.Replacing(held.Provenance(), c.items)
	in.Data = withRelayed(c.data.Apply(pipeline.ChangeSet{Intent: pipeline.None, Provenance: record}), inForce, relayed)
	in.Faults = c.faults
	switch {
	case before.Len() == 0 && set.Intent == pipeline.Full && len(set.Changes) > manyItems: // a diff would only slow the start
		return set.Changes, nil
	case c.changes == nil || held != before:
		return in.Data.Diff(before), nil
	default:
		return c.changes, nil
	}
}

// isOlderAnswer reports whether the server's word looks older than a copy that it confirmed just now.
func isOlderAnswer(answer, held pipeline.Provenance, items pipeline.Comparison) bool {
	switch {
	case answer.Trust != pipeline.Firsthand || items.Same || answer.ConfirmedAt.Sub(held.ConfirmedAt) > pipeline.MaxLag:
		return false
	case answer.Revision != 0 && held.Revision != 0:
		return answer.Revision < held.Revision
	default:
		return items.Lower || items.Removed
	}
}

// follow records what the sender's next change set will build on.
func (in *Intake) follow(o Offer, c candidate, taken bool) {
	if o.Sender != Local {
		in.basis, in.passedOver = c.sent, !taken
	}
	if taken {
		in.overtaken = o.Sender == Local
	}
	if taken || o.Sender == Synchronizer {
		in.sent = nil
	}
	isRelay, differs := c.sent.Provenance().Digest != "", c.faults != nil || c.sent.RelayOverrides().Len() > 0
	if taken && differs && o.Live || !taken && isRelay && o.Sender == Synchronizer {
		in.sent = c.sent
	}
}

// manyItems is more than the history lists of one change set.
const manyItems = 16

// A candidate is data that may replace the data held.
type candidate struct {
	sent   *store.Snapshot
	data   *store.Snapshot // sent, with the last good version of each of faults
	faults Faults
	// How data differs from the data held, if there is any.
	changes []pipeline.Change
	items   pipeline.Comparison
}

func (in *Intake) candidate(sent, held *store.Snapshot) candidate {
	c := candidate{sent: sent, data: sent}
	if held.Provenance().Trust == 0 {
		return c
	}
	c.changes = sent.Diff(held)
	c.faults = in.faultsIn(c.changes, held)
	if c.faults != nil {
		c.data = withLastGood(sent, held, c.faults)
		c.changes = c.data.Diff(held)
	}
	c.items = c.data.Compare(held, c.changes)
	return c
}

var (
	errOnlyDefaults = fmt.Errorf("its data has no time of confirmation, so %w", pipeline.ErrBehind)
	// The server's word is believed, but a slow answer may be older than a copy read meanwhile. The next cannot be.
	errOvertaken = fmt.Errorf("newer data came from a copy while the answer was on its way, so %w", pipeline.ErrSelectorRefused)
)

// prepare returns the set as the stages leave it, unless it is unsound or another environment's.
func (in *Intake) prepare(ctx context.Context, o Offer, basis *store.Snapshot) (pipeline.ChangeSet, error) {
	record, held := o.Set.Provenance, in.Data.Provenance()
	if err := record.MayReplace(held, pipeline.Comparison{Same: true}); err != nil {
		return o.Set, err
	}
	if o.Set.Intent != pipeline.Full && basis != nil && record.IsForeignTo(basis.Provenance()) {
		return o.Set, fmt.Errorf("the data held is another environment's, so %w", pipeline.ErrSelectorRefused)
	}
	if err := check(o.Set, basis != nil); err != nil {
		return o.Set, err
	}
	set, err := in.runStages(ctx, o, basis != nil)
	set.Provenance = record // a stage that builds a new set must not make a copy the server's word
	return set, cmp.Or(err, ctx.Err())
}

func (in *Intake) runStages(ctx context.Context, o Offer, hasBasis bool) (set pipeline.ChangeSet, err error) {
	set = o.Set
	for i, stage := range in.stages {
		if set, err = in.runStage(ctx, stage, pipeline.StageInput{Set: set, Source: o.Source, Held: in.Data}); err != nil {
			return set, fmt.Errorf("%w: stage %d rejected it: %w", pipeline.ErrInvalidData, i+1, err)
		}
		if err := check(set, hasBasis); err != nil {
			return set, fmt.Errorf("after stage %d: %w", i+1, err)
		}
	}
	return set, nil
}

func (in *Intake) runStage(ctx context.Context, stage pipeline.Stage, input pipeline.StageInput) (_ pipeline.ChangeSet, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			in.logger.Error("panic recovered", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return stage(ctx, input)
}

// check leaves the objects' JSON to the source, which has parsed it already.
func check(set pipeline.ChangeSet, hasBasis bool) error {
	switch set.Intent {
	case pipeline.Full:
	case pipeline.Partial, pipeline.None:
		if !hasBasis {
			return fmt.Errorf("%w: a change set of intent %q came with no selector sent and no full one before it",
				pipeline.ErrInvalidData, set.Intent)
		}
	default:
		return fmt.Errorf("%w: a change set has no valid intent", pipeline.ErrInvalidData)
	}
	for i := range set.Changes {
		if c := &set.Changes[i]; c.Kind == "" || !c.Deleted && len(c.Object) == 0 {
			return fmt.Errorf("%w: change %d lacks a kind or an object", pipeline.ErrInvalidData, i+1)
		}
	}
	return nil
}
