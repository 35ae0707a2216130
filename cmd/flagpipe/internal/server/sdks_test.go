package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStreamLifetimesAreSpreadBelowTheLimit(t *testing.T) {
	minutes := map[time.Duration]bool{}
	for range 1000 {
		lifetime := streamLifetime(time.Hour)
		require.True(t, lifetime >= 45*time.Minute && lifetime <= time.Hour, lifetime)
		minutes[lifetime.Truncate(time.Minute)] = true
	}
	assert.GreaterOrEqual(t, len(minutes), 15)
}
