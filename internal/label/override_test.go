package label_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

func TestAMarkedOverrideComesApartAgain(t *testing.T) {
	server := pipeline.Put(pipeline.KindFlag, "a", 7, []byte(`{"key":"a","variations":[{"version":2,"$flagpipe":1}],"version":7}`))
	for _, object := range []string{`{"version":3}`, `{"key":"a","version":3,"salt":"\"version\":9}"}`, `{ "rules":[{"version":1}], "version":3}`} {
		override := pipeline.Put(pipeline.KindFlag, "a", 3, []byte(object))
		marked := label.Marked(override.Item, server.Object, label.FirstRaised+5)
		var read struct{ Version int }
		require.NoError(t, json.Unmarshal(marked.Object, &read))
		assert.Equal(t, label.FirstRaised+5, read.Version)

		beneath, over := label.Unmark(pipeline.Change{Item: marked})
		assert.Equal(t, server, beneath)
		assert.Equal(t, override.Item, over)

		beneath, over = label.Unmark(pipeline.Change{Item: label.Marked(override.Item, nil, label.FirstRaised)})
		assert.True(t, beneath.Deleted)
		assert.Equal(t, override.Item, over)
	}

	beneath, over := label.Unmark(pipeline.Change{Item: label.Raised(server.Item, label.FirstRaised)})
	assert.Equal(t, server, beneath)
	assert.Zero(t, over)
	for _, object := range []string{`{}`, `{"on":true}`} {
		assert.True(t, json.Valid(label.Marked(pipeline.Item{Object: []byte(object)}, nil, label.FirstRaised).Object), object)
	}
}

func TestSameContent(t *testing.T) {
	const flag = `{"key":"a","version":1,"on":true,"offVariation":null,"variations":[{"x":1,"y":2}],"rules":[{"variation":0,"trackEvents":false}],"clientSideAvailability":{}}`
	for other, want := range map[string]bool{
		`{"version":1,"key":"a","on":true,"variations":[{"y":2,"x":1.0}],"rules":[{"variation":0}]}`: true,
		`{"version":1,"key":"a","on":false}`:                false,
		`{"version":1,"key":"a","variations":[{"x":1}]}`:    false,
		`{"version":1,"key":"a","rules":[{"variation":1}]}`: false,
		`{"version":1,"key":"a","rules":[]}`:                false,
	} {
		assert.Equal(t, want, label.SameContent([]byte(flag), []byte(other)), other)
	}
}
