package store_test

import (
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

func ExampleSnapshot() {
	before := new(store.Snapshot).Apply(pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{
		pipeline.Put(pipeline.KindFlag, "banner", 1, []byte(`{"on":true}`)),
		pipeline.Put(pipeline.KindFlag, "new-checkout", 1, []byte(`{"on":false}`)),
	}})
	after := before.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{
		pipeline.Delete(pipeline.KindFlag, "banner", 2),
	}})

	fmt.Println(before.Len(), "then", after.Len())
	for _, change := range after.Diff(before) {
		fmt.Println(change.Key, "deleted:", change.Deleted)
	}
	// Output:
	// 2 then 1
	// banner deleted: true
}
