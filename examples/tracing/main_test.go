package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachSourceIsTraced(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	assert.Contains(t, out.String(), `msg="change set" source=poll intent=full changes=1`)
	assert.Contains(t, out.String(), `msg="change set" source=stream intent=none changes=0`)
	assert.Contains(t, out.String(), `msg="attempt ended" source=stream`)
}
