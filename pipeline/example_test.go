package pipeline_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A source of built-in defaults, for use as an initializer.
func ExampleNewSource() {
	defaults := pipeline.NewSource("defaults", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		return pipeline.Send(ctx, out, pipeline.Result{Data: &pipeline.ChangeSet{
			Intent:  pipeline.Full,
			Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, "new-checkout", 1, []byte(`{"on":false}`))},
		}})
	})

	out := make(chan pipeline.Result, 1) // in a service, the loop does this part
	if err := defaults.Run(context.Background(), pipeline.Request{}, out); err != nil {
		log.Fatal(err)
	}
	set := (<-out).Data
	fmt.Println(defaults.Name(), "sent a", set.Intent, "with", set.Changes[0].Key)
	// Output: defaults sent a full with new-checkout
}

// A stage that leaves out the flags of another team.
func ExampleStage() {
	var ours pipeline.Stage = func(_ context.Context, in pipeline.StageInput) (pipeline.ChangeSet, error) {
		in.Set.Changes = slices.DeleteFunc(in.Set.Changes, func(c pipeline.Change) bool {
			return c.Kind == pipeline.KindFlag && strings.HasPrefix(c.Key, "mobile.")
		})
		return in.Set, nil
	}

	set, err := ours(context.Background(), pipeline.StageInput{Set: pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{
		pipeline.Put(pipeline.KindFlag, "mobile.theme", 1, []byte(`{}`)),
		pipeline.Delete(pipeline.KindFlag, "web.banner", 2),
	}}})
	fmt.Println(len(set.Changes), set.Changes[0].Key, err)
	// Output: 1 web.banner <nil>
}
