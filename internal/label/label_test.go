package label_test

import (
	"encoding/json"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/pipeline"
)

const outer = -40

var objects = map[string]struct {
	version int
	whole   bool
}{
	`{"key":"a","version":3}`:                                 {3, true},
	"{ \"version\"\t:\n3 , \"key\" : \"\\u0061\"\r}\n":        {3, true},
	`{"version":3,"key":"a","rules":[{"version":4,"key":0}]}`: {3, true},
	`{"version":3,"key":"a","salt":"\\","x":"\",\"version"}`:  {3, true},
	`{"version":2,"key":"a","version":3}`:                     {3, true},
	`{"version":3,"x":"version","key":"b"}`:                   {3, false},
	`{"version":3}`:                                           {3, false},
	`{"key":"a","x":{"version":3}}`:                           {outer, false},
	`{"key":"a","version":"3"}`:                               {outer, false},
	`{"key":"a","version":null}`:                              {outer, false},
	`{"key":"a","version":1.5}`:                               {outer, false},
	`[{"key":"a","version":3},"version",3]`:                   {outer, false},
	`"version"`:                                               {outer, false},
	``:                                                        {outer, false},
}

func itemOf(object string) pipeline.Item {
	return pipeline.Item{Key: "a", Version: outer, Object: []byte(object)}
}

func TestOnlyTheObjectsOwnMembersCount(t *testing.T) {
	for object, want := range objects {
		assert.Equal(t, want.version, label.Version(itemOf(object)), object)
		assert.Equal(t, want.whole, label.Whole(itemOf(object)), object)
	}
}

func FuzzVersionAgreesWithADecoder(f *testing.F) {
	for object := range objects {
		f.Add(object)
	}
	escapedLetter := regexp.MustCompile(`\\u00[67]`) // a name that is written so is not recognised
	f.Fuzz(func(t *testing.T, object string) {
		got := label.Version(itemOf(object)) // which must not panic on any text
		var members map[string]json.RawMessage
		if json.Unmarshal([]byte(object), &members) != nil || escapedLetter.MatchString(object) {
			return
		}
		want, err := strconv.Atoi(string(members["version"]))
		if err != nil {
			want = outer
		}
		assert.Equal(t, want, got)
	})
}
