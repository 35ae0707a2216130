package ldsdk

import (
	"context"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe/internal/sdkcheck"
	"github.com/flagpipe/flagpipe/ldsdk/internal/catalog"
	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// surveyDelay keeps the one pass over the first data out of a service's start.
const surveyDelay = time.Second

// A notifier tells the SDK's flag listeners which flags a change may affect.
type notifier struct {
	sink       subsystems.DataSourceUpdateSink
	catalog    *catalog.Catalog
	told       *store.Snapshot // nil before the first data
	dependants dependants      // of told, or nil before the survey
	// needs is the reverse of dependants. It saves parsing an item again when it is replaced.
	needs map[pipeline.ItemID][]pipeline.ItemID
}

func (n *notifier) run(ctx context.Context, states <-chan state, toldFirstData func()) {
	var surveyDue <-chan time.Time
	for {
		select {
		case <-surveyDue:
			n.survey(ctx)
		case now, more := <-states:
			switch {
			case !more || ctx.Err() != nil:
				return
			case n.told != nil:
				n.tellChanges(ctx, now.data)
			case now.serving():
				n.tellFirstData(now.data)
				toldFirstData()
				surveyDue = time.After(surveyDelay)
			}
		}
	}
}

// tellFirstData announces every flag. Given no data, the sink's Init does that with
// all that the store holds, and with no listeners it reads nothing.
func (n *notifier) tellFirstData(data *store.Snapshot) {
	n.told = data
	n.sink.Init(nil)
	n.catalog.Release()
}

// survey parses each item once, and keeps only what depends on what. It thereby
// finds the items that do not parse, whether or not they are ever read.
func (n *notifier) survey(ctx context.Context) {
	if n.dependants != nil {
		return
	}
	n.dependants, n.needs = dependants{}, map[pipeline.ItemID][]pipeline.ItemID{}
	for item := range n.told.All() {
		if ctx.Err() != nil {
			return
		}
		n.addNeeds(item)
	}
}

func (n *notifier) addNeeds(item pipeline.Item) {
	if !sdkcheck.Known(item.Kind) {
		return
	}
	if needs := model.Needs(n.catalog.Parse(item)); len(needs) > 0 {
		n.needs[item.ID()] = needs
		n.dependants.add(item.ID(), needs)
	}
}

func (n *notifier) tellChanges(ctx context.Context, next *store.Snapshot) {
	changes := next.Diff(n.told)
	if len(changes) > 0 {
		n.survey(ctx)
	}
	changed := make([]pipeline.ItemID, len(changes))
	for i, change := range changes {
		changed[i] = change.ID()
		n.dependants.remove(change.ID(), n.needs[change.ID()])
		delete(n.needs, change.ID())
		if !change.Deleted {
			n.addNeeds(change.Item)
		}
	}
	n.told = next
	for _, id := range n.dependants.affectedBy(changed) {
		if id.Kind == pipeline.KindFlag && ctx.Err() == nil {
			n.tell(id.Key)
		}
	}
}

// tell gives the SDK no item, so that its own tracker finds no dependants to tell twice.
func (n *notifier) tell(flagKey string) {
	n.sink.Upsert(model.SDKKind(pipeline.KindFlag), flagKey, model.Parsed{})
}
