package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A child reads a command and a version, and answers with a line once it holds
// that version of the first flag.
const (
	awaitCommand  = "await"
	reportCommand = "report"
)

type child struct {
	role     string
	cmd      *exec.Cmd
	commands io.WriteCloser
	answers  *bufio.Scanner
}

func startChild(ctx context.Context, role, upstreamURL, natsURL string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{role: role, cmd: exec.CommandContext(ctx, self, "-role", role, upstreamURL, natsURL)} //nolint:gosec // it runs itself
	c.cmd.Stderr = os.Stderr
	if c.commands, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = bufio.NewScanner(answers)
	return c, c.cmd.Start()
}

func (c *child) ask(command string, version int) (string, error) {
	if _, err := fmt.Fprintln(c.commands, command, version); err != nil || !c.answers.Scan() {
		return "", fmt.Errorf("the %s has gone", c.role)
	}
	return c.answers.Text(), nil
}

func (c *child) stop() {
	_ = c.commands.Close()
	_ = c.cmd.Wait() // it has printed its own error
}

// serve is the child's side. It ends when its standard input does.
func serve(ctx context.Context, role, upstreamURL, natsURL string) error {
	if upstreamURL == "" {
		return errors.New("a child needs the upstream's URL") // or the preset would use its default hosts
	}
	feed := natsfeed.Config{URL: natsURL, Stream: streamName}
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: sdkKey, StreamURL: upstreamURL, PollURL: upstreamURL, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	if role == "follower" {
		source, err := natsfeed.NewSource(feed)
		if err != nil {
			return err
		}
		cfg.Initializers, cfg.Synchronizers = nil, []pipeline.Source{source}
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return flags.Run(ctx) })
	if role == "publisher" {
		group.Go(func() error { return natsfeed.Publish(ctx, feed, flags) })
	}
	answer(ctx, flags)
	cancel()
	return group.Wait()
}

func answer(ctx context.Context, flags *flagpipe.Composite) {
	for {
		var command string
		var version int
		if _, err := fmt.Scanln(&command, &version); err != nil || !await(ctx, flags, version) {
			return
		}
		if command == reportCommand {
			fmt.Printf("heap held %s, peak resident %s", megabytes(heapHeld()), peakResident())
		}
		fmt.Println()
	}
}

// await polls: a watcher's first update lists every item, which would add to the peak.
func await(ctx context.Context, flags *flagpipe.Composite, version int) bool {
	for ctx.Err() == nil {
		if item, _ := flags.Snapshot().Get(pipeline.KindFlag, flagKey(0)); item.Version == version {
			return true
		}
		time.Sleep(time.Millisecond)
	}
	return false
}

// heapHeld collects twice, because a sync.Pool keeps its contents through one collection.
func heapHeld() uint64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func peakResident() string {
	status, _ := os.ReadFile("/proc/self/status")
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return "unknown (it needs Linux)"
	}
	kib, _ := strconv.ParseUint(string(match[1]), 10, 64)
	return megabytes(kib << 10)
}
