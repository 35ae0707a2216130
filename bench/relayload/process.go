package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

const sdkKey = "sdk-relayload"

// A relay is a program to measure.
type relay struct {
	name, path string
	settings   func(upstream, port string) (args, env []string)
	// withRedis returns the further settings that make it write to a store.
	withRedis func(redisStore) (args, env []string)
}

// findRelays builds flagpipe in dir, and looks for the Relay Proxy.
func findRelays(ctx context.Context, dir string) ([]relay, error) {
	built := filepath.Join(dir, "flagpipe")
	build := exec.CommandContext(ctx, "go", "build", "-o", built, "github.com/flagpipe/flagpipe/cmd/flagpipe") //nolint:gosec // into its own folder
	// The command is another module, which only the clone's go.work finds.
	build.Env = append(build.Environ(), "GOWORK=")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building flagpipe: %w\n%s", err, output)
	}
	relays := []relay{{"flagpipe serve", built, func(upstream, port string) (_, _ []string) {
		return []string{"serve", "--listen", "127.0.0.1:" + port, "--base-url", upstream}, []string{"LD_SDK_KEY=" + sdkKey}
	}, func(s redisStore) (_, _ []string) {
		return []string{"--redis-url", s.url(), "--redis-prefix", s.prefix}, nil
	}}}
	if path, err := exec.LookPath("ld-relay"); err == nil {
		relays = append(relays, relay{"Relay Proxy", path, func(upstream, port string) (_, _ []string) {
			// It posts to EVENTS_HOST even with events off, and every URL defaults to LaunchDarkly.
			return []string{"--from-env"}, []string{
				"PORT=" + port, "LD_ENV_load=" + sdkKey, "USE_EVENTS=false", "LOG_LEVEL=warn",
				"STREAM_URI=" + upstream, "BASE_URI=" + upstream, "CLIENT_SIDE_BASE_URI=" + upstream, "EVENTS_HOST=" + upstream,
			}
		}, func(s redisStore) (_, _ []string) {
			return nil, []string{"USE_REDIS=true", "REDIS_URL=" + s.url(), "LD_PREFIX_load=" + s.prefix}
		}})
	}
	return relays, nil
}

// A process is a running relay, and its upstream.
type process struct {
	upstream *flagtest.Server
	store    redisStore
	address  string
	command  *exec.Cmd
}

// start returns once the relay has the flags, and so has any Redis. It has not yet been asked for all of them.
func (r relay) start(ctx context.Context, flags int, redisURL string) (*process, error) {
	store, err := newRedisStore(redisURL)
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	upstream, err := flagtest.NewServer(sdkKey)
	if err != nil {
		return nil, err
	}
	items := make([]pipeline.Change, flags)
	for i := range items {
		items[i] = flagAt(i, 1)
	}
	upstream.Apply(items...)

	args, env := r.settings(upstream.URL(), port)
	if redisURL != "" {
		moreArgs, moreEnv := r.withRedis(store)
		args, env = append(args, moreArgs...), append(env, moreEnv...)
	}
	p := &process{upstream: upstream, store: store, address: "127.0.0.1:" + port, command: exec.CommandContext(ctx, r.path, args...)} //nolint:gosec // one of the two relays
	var log strings.Builder
	p.command.Env, p.command.Stderr = env, &log
	if err := p.command.Start(); err != nil {
		upstream.Close()
		return nil, err
	}
	if err := store.awaitFilled(ctx); err != nil {
		p.stop()
		return nil, fmt.Errorf("waiting for it to write to Redis: %w\n%s", err, &log)
	}
	for upstream.Streams() == 0 || !p.serves(ctx, items[flags-1].Key) {
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			p.stop()
			return nil, fmt.Errorf("waiting for it to have the flags: %w\n%s", err, &log)
		}
	}
	return p, nil
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

func (p *process) serves(ctx context.Context, key string) bool {
	resp, err := p.get(ctx, "/sdk/flags/"+key)
	return err == nil && resp.Body.Close() == nil
}

var client = &http.Client{Transport: &http.Transport{DisableCompression: true}}

func (p *process) get(ctx context.Context, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", sdkKey)
	resp, err := client.Do(req)
	if err == nil && resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("GET %s: %s", path, resp.Status)
	}
	return resp, err
}

func (p *process) stop() {
	_ = p.command.Process.Kill()
	_ = p.command.Wait()
	p.upstream.Close()
	p.store.remove()
}

// A usage is what a process has taken so far.
type usage struct {
	cpu            time.Duration
	resident, peak int64 // bytes
}

func (p *process) usage() (u usage, err error) {
	proc := fmt.Sprintf("/proc/%d/", p.command.Process.Pid)
	stat, err := os.ReadFile(proc + "stat") //nolint:gosec // its own child's
	if err != nil {
		return u, err
	}
	status, err := os.ReadFile(proc + "status") //nolint:gosec // the same
	if err != nil {
		return u, err
	}
	// After the name come the state and ten more fields, then user and system time in hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, resident, _ := strings.Cut(string(status), "VmRSS:")
	var user, system int64
	for _, number := range []struct {
		text string
		to   *int64
	}{{fields[11], &user}, {fields[12], &system}, {peak, &u.peak}, {resident, &u.resident}} {
		if _, err := fmt.Sscan(number.text, number.to); err != nil {
			return u, fmt.Errorf("reading %s: %w", proc, err)
		}
	}
	return usage{cpu: time.Duration(user+system) * 10 * time.Millisecond, resident: u.resident << 10, peak: u.peak << 10}, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
