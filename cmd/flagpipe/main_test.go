package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

func TestMain(m *testing.M) {
	if os.Getenv("FLAGPIPE_TEST_AS_COMMAND") != "" {
		main()
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"))
}

const sdkKey = relaytest.SDKKey

type command struct {
	t              *testing.T
	stdout, stderr testkit.Logs
	interrupt      context.CancelFunc
	wait           func() (exitStatus int)
}

func start(t *testing.T, env environment, args ...string) *command {
	c, done := &command{t: t}, make(chan int, 1)
	env.stdout, env.stderr = &c.stdout, &c.stderr
	var ctx context.Context
	ctx, c.interrupt = context.WithCancel(t.Context())
	go func() { done <- run(ctx, args, env) }()
	c.wait = sync.OnceValue(func() int { return <-done })
	t.Cleanup(func() { c.wait() })
	return c
}

const (
	oldKey = "sdk-11111111-aaaa-4aaa-8aaa-111111111111"
	newKey = "sdk-22222222-bbbb-4bbb-8bbb-222222222222"
)

var withKey = environment{sdkKey: sdkKey}

func (c *command) await(text string) {
	c.t.Helper()
	testkit.Await(c.t, text, func() bool { return strings.Contains(c.stdout.String(), text) })
}

func TestAMistakeGivesOneLineThatSaysWhatToFix(t *testing.T) {
	url := relaytest.NewUpstream(t).URL()
	for _, test := range []struct {
		key, args  string
		exitStatus int
		want       string
	}{
		{"", "--base-url " + url, 2, "set LD_SDK_KEY"},
		{"sdk-secret-but-wrong", "--base-url " + url, 1, "HTTP 401 Unauthorized: check the SDK key"},
		{sdkKey, "--base-url " + url + "/nowhere", 1, "HTTP 404 Not Found: check the base URL"},
		{sdkKey, "--base-url localhost:8030", 2, "write it as https://host"},
		{sdkKey, "--base-url=", 2, "--base-url is empty"},
		{sdkKey, "--base-url " + url + " --mode push", 2, "use default, streaming, polling or fdv1"},
		{sdkKey, "--base-url " + url + " --poll-interval 5", 2, "as in 5s"},
		{sdkKey, "--base-url " + url + " " + sdkKey, 2, "takes only options"},
		{"", "--base-url " + url + " --key-file " + sdkKey, 1, "the key file: no such file"},
		{sdkKey, "--base-url " + url + " --key-file=", 2, "--key-file is empty"},
		{"", "--file flags.yaml --cache flags.cache", 2, "leave out --cache"},
	} {
		for _, name := range []string{"watch", "dump"} {
			c := start(t, environment{sdkKey: test.key}, strings.Fields(name+" "+test.args)...)
			assert.Equal(t, test.exitStatus, c.wait(), test.args)
			assert.Regexp(t, "^flagpipe: .*"+test.want+".*\n$", c.stderr.String())
			assert.NotContains(t, c.stdout.String()+c.stderr.String(), "secret")
		}
	}
}

func TestHelp(t *testing.T) {
	for args, want := range map[string]string{
		"--help":       "flagpipe demo",
		"help help":    "flagpipe demo",
		"watch -h":     "--poll-interval TIME",
		"dump --help":  `--timeout TIME\n.*\(default: 10s\)`,
		"help dump":    "\n  -o FILE\n",
		"help version": "^Usage: flagpipe version\n\nPrint the version.\n$",
		"version":      `^flagpipe \S+ go1\.\S+ \w+/\w+\n$`,
		"--version":    `^flagpipe \S+ go1`,
	} {
		c := start(t, environment{}, strings.Fields(args)...)
		assert.Zero(t, c.wait())
		assert.Regexp(t, want, c.stdout.String())
	}
	for args, want := range map[string]string{"": "Usage", "wacth": `unknown command "wacth"`, "help wacth": "use one of demo, watch"} {
		c := start(t, environment{}, strings.Fields(args)...)
		assert.Equal(t, 2, c.wait())
		assert.Contains(t, c.stderr.String(), want)
	}
}

func TestASignalStopsTheProcessCleanly(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		self, err := os.Executable()
		require.NoError(t, err)
		cache, c := filepath.Join(t.TempDir(), "flags.cache"), &command{t: t}
		process := exec.CommandContext(t.Context(), self, "watch", "--base-url", relaytest.NewUpstream(t).URL(), "--cache", cache)
		process.Env, process.Stdout = append(os.Environ(), "FLAGPIPE_TEST_AS_COMMAND=1", "LD_SDK_KEY="+sdkKey), &c.stdout
		require.NoError(t, process.Start())
		c.await("ready")
		require.NoError(t, process.Process.Signal(signal))
		require.NoError(t, process.Wait())
		assert.Contains(t, c.stdout.String(), "stopped")
		assert.NotContains(t, c.stdout.String(), "\x1b", "a pipe gets no colour")
		assert.FileExists(t, cache)
	}
}

func TestASignalWhileTheKeyFileSettles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, exitStatus := range map[string]int{"watch": 0, "dump": 1} {
			c := start(t, environment{}, name, "--file", "unread.yaml", "--key-file", relaytest.SaveFile(t, oldKey))
			c.interrupt()
			assert.Equal(t, exitStatus, c.wait(), c.stderr.String())
		}
	})
}
