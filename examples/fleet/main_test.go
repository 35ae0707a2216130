package main

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/examples/fleet/internal/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func runCommand(t *testing.T, args ...string) (exitStatus int, stdout, stderr string) {
	var out, errOut strings.Builder
	exitStatus = run(t.Context(), args, &out, &errOut)
	return exitStatus, out.String(), errOut.String()
}

func startGuardedBroker(t *testing.T) (address string) {
	b, err := broker.Start(&server.Options{StoreDir: t.TempDir(), Username: "demo", Password: "s3cret"})
	require.NoError(t, err)
	t.Cleanup(b.Stop)
	return strings.TrimPrefix(b.URL(), "nats://")
}

func TestDemoRunsToItsEnd(t *testing.T) {
	t.Parallel()
	status, stdout, stderr := runCommand(t, "-followers", "2")
	require.Zero(t, status, "%s%s", stdout, stderr)
	for _, line := range []string{
		`all 2 valid on nats, 2000 flags, banner "Welcome"`,
		`all 3 valid on nats, 2000 flags, banner "Sold out"`,
		`all 3 valid on poll, 2000 flags, banner "Restocked"`,
		`all 3 valid on nats, 2000 flags, banner "All is well"`,
	} {
		assert.Contains(t, stdout, line)
	}
}

func TestDemoOnAnotherBrokerLeavesNoStream(t *testing.T) {
	t.Parallel()
	url := "nats://demo:s3cret@" + startGuardedBroker(t)
	status, stdout, stderr := runCommand(t, "-followers", "1", "-nats", url)
	require.Zero(t, status, "%s%s", stdout, stderr)
	assert.NotContains(t, stdout+stderr, "s3cret")

	nc, err := nats.Connect(url)
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	account, err := js.AccountInfo(t.Context())
	require.NoError(t, err)
	assert.Zero(t, account.Streams)
	assert.Greater(t, account.API.Total, uint64(10), "the demo used this broker")
}

func TestMistakesAreExplainedWithoutThePassword(t *testing.T) {
	address := startGuardedBroker(t)
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{"-nats", "nats://demo:hunter2@" + address}, 1, "Authorization Violation"},
		{[]string{"-nats", "nats://demo:hunter2%zz@" + address}, 1, "percent-encoded"},
		{[]string{"nats://demo:hunter2@" + address}, 2, "no arguments"},
		{[]string{"-followers", "0"}, 2, "at least one follower"},
	} {
		status, _, stderr := runCommand(t, c.args...)
		assert.Equal(t, c.status, status, c.args)
		assert.Contains(t, stderr, c.says)
		assert.NotContains(t, stderr, "hunter2")
	}
}

func TestPrintableEscapesControls(t *testing.T) {
	assert.Equal(t, `é "a"\x1b[2J\n\u202e`, printable("é \"a\"\x1b[2J\n\u202e"))
}
