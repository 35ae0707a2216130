package main

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARedisThatCannotBeUsedIsAnError(t *testing.T) {
	for _, url := range []string{"127.0.0.1:1", "redis://127.0.0.1", "rediss://127.0.0.1:1", "redis://:secret@127.0.0.1:1", "redis://127.0.0.1:1/2"} {
		_, err := newRedisStore(url)
		require.ErrorContains(t, err, "write -redis as", url)
	}
	port, err := freePort()
	require.NoError(t, err)
	store, err := newRedisStore("redis://127.0.0.1:" + port)
	require.NoError(t, err)
	assert.ErrorContains(t, store.awaitFilled(t.Context()), "reaching Redis")
}

func TestASmallRunReportsEveryRow(t *testing.T) {
	if _, err := exec.LookPath("ld-relay"); err == nil || runtime.GOOS != "linux" {
		t.Skip("needs Linux, and no ld-relay on PATH: a test must not listen beyond loopback")
	}
	var out strings.Builder
	w := workload{runs: 1, flags: 100, clients: 3, within: time.Millisecond, streams: 20, changes: 2}
	require.NoError(t, run(t.Context(), w, &out))
	assert.Regexp(t, `(?s)3 clients within 1ms, 100 flags: CPU +[\d.]+ s .*`+
		`peak memory +[1-9][\d.]* MB .*20 open streams.* KB .*reaches them all +[\d.]*[1-9][\d.]* ms .*not measured`, out.String())
}
