package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSecondPodStartsFromTheBucket(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Regexp(t, `^valid: new-checkout is true, .*\ninterrupted: new-checkout is true, and was confirmed [1-9][\d.]*m?s ago\n$`, out.String())
}
