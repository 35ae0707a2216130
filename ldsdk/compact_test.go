package ldsdk_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

// listing returns a flag that is 1 for the users "0" to n-1, 2 for teams whose size is one of those, and 3 for other teams.
func listing(t *testing.T, n, version int) pipeline.Change {
	var keys []string
	for i := range n {
		keys = append(keys, strconv.Itoa(i))
	}
	list, err := json.Marshal(keys)
	require.NoError(t, err)
	return pipeline.Put(pipeline.KindFlag, strconv.Itoa(n), version, fmt.Appendf(nil, `{"key":"%d","version":%d,"on":true,`+
		`"variations":[0,1,2,3,4],"fallthrough":{"variation":0},"targets":[{"variation":1,"values":%s}],"rules":[`+
		`{"variation":3,"clauses":[{"contextKind":"team","attribute":"size","op":"in","negate":true,"values":%[3]s}]},`+
		`{"variation":2,"clauses":[{"contextKind":"team","attribute":"size","op":"in","values":%[3]s}]}]}`, n, version, list))
}

// Short lists are held without their maps, and long ones with them.
func TestListsOfEveryLengthMatchTheirMembers(t *testing.T) {
	team := func(size int) ldcontext.Context {
		return ldcontext.NewBuilder("t").Kind("team").SetString("size", strconv.Itoa(size)).Build()
	}
	synctest.Test(t, func(t *testing.T) {
		source := serving()
		c := ready(t, scripted(source, ""))
		for n := 1; n <= 40; n++ {
			for version := 1; version <= 2; version++ { // the second is parsed before it is published
				source.Add(sending(pipeline.Partial, listing(t, n, version)))
				c.settled()
				for want, context := range []ldcontext.Context{ldcontext.New(strconv.Itoa(n)), ldcontext.New(strconv.Itoa(n - 1)), team(n - 1), team(n)} {
					got, err := c.IntVariation(strconv.Itoa(n), context, -1)
					require.NoError(t, err)
					assert.Equal(t, want, got, "a list of %d", n)
				}
			}
		}
	})
}
