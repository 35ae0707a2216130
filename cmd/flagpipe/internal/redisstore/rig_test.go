package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// A world is a Redis and the line to it. Both run outside the test's bubble, whose clock
// stands still while a replica waits for an answer.
type world struct {
	t      *testing.T
	direct *redis.Client
	url    string
	full   func(bool)

	// Of the replicas that start from now on.
	firstOverrides []pipeline.Change
	noOverrides    bool

	down, slow atomic.Bool
	writes     atomic.Int64 // transactions that set an item
}

func play(t *testing.T, story func(*testing.T, *world)) {
	address, full := relaytest.StartRedis(t)
	line, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = line.Close() }()
	w := &world{url: "redis://" + line.Addr().String(), full: full}
	go func() {
		for conn, err := line.Accept(); err == nil; conn, err = line.Accept() {
			go w.carry(conn, address)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w.t, w.direct = t, redis.NewClient(&redis.Options{Addr: address, Protocol: 2})
		t.Cleanup(func() { assert.NoError(t, w.direct.Close()) })
		story(t, w)
	})
}

func (w *world) carry(from net.Conn, address string) {
	defer func() { _ = from.Close() }()
	to, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = to.Close() }()
	go func() { _, _ = io.Copy(from, to) }()
	for request := make([]byte, 1<<20); ; {
		n, err := from.Read(request)
		if err != nil || w.down.Load() {
			return
		}
		if bytes.Contains(request[:n], []byte("multi\r\n")) && bytes.Contains(request[:n], []byte("hset\r\n")) {
			w.writes.Add(1)
		}
		if !w.slow.Load() {
			_, _ = to.Write(request[:n])
		}
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func flag(key string, version int, value string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, version,
		fmt.Appendf(nil, `{"key":%q,"version":%d,"on":false,"offVariation":0,"variations":[%q]}`, key, version, value))
}

var variation = regexp.MustCompile(`"variations":\["(\w+)"|"deleted":true`)

// valueIn returns what an SDK would serve, which is "" for a flag that is missing or deleted.
func valueIn(object []byte) string {
	if match := variation.FindSubmatch(object); match != nil {
		return string(match[1])
	}
	return ""
}

// read is what an SDK in daemon mode gets.
func (w *world) read(key string) string {
	if w.direct.Exists(w.t.Context(), "p:$inited").Val() == 0 {
		return "not initialized"
	}
	return valueIn([]byte(w.direct.HGet(w.t.Context(), "p:features", key).Val()))
}

// upsert writes a flag as the Relay Proxy does: only over a lower version.
func (w *world) upsert(c pipeline.Change) bool { return w.upsertIn("p:features", c) }

func (w *world) upsertIn(hash string, c pipeline.Change) bool {
	held := pipeline.Item{Version: -1, Object: []byte(w.direct.HGet(w.t.Context(), hash, c.Key).Val())}
	return label.Version(held) < c.Version && w.direct.HSet(w.t.Context(), hash, c.Key, []byte(c.Object)).Err() == nil
}

type replica struct {
	*flagpipe.Composite
	store               *redisstore.Store
	upstream, overrides *pipelinetest.Script
	logs                testkit.Logs
	stop                func()
}

// start starts a replica whose upstream has the items. With none, it starts in an outage.
func (w *world) start(items ...pipeline.Change) *replica {
	r := &replica{upstream: pipelinetest.NewScript("upstream"), overrides: pipelinetest.NewScript("overrides")}
	flags := flagpipe.Config{Synchronizers: []pipeline.Source{r.upstream}, Logger: r.logs.Logger()}
	if !w.noOverrides {
		flags.Overrides = r.overrides
	}
	var err error
	r.Composite, err = flagpipe.New(flags)
	require.NoError(w.t, err)
	cfg := redisstore.Config{URL: w.url}
	if w.slow.Load() {
		cfg.ReadTimeout = 200 * time.Millisecond // of real time
	}
	client, err := redisstore.NewClient(cfg)
	require.NoError(w.t, err)
	r.store = client.NewStore("p", r.Composite, r.logs.Logger())

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w.t, r.Run(ctx)) })
	running.Go(func() { r.store.Run(ctx) })
	r.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		assert.NoError(w.t, client.Close())
	})
	w.t.Cleanup(r.stop)

	r.override(w.firstOverrides...)
	if len(items) == 0 {
		r.cutOff()
	} else {
		r.deliver(pipeline.Full, items...)
	}
	return r
}

func send(to *pipelinetest.Script, result pipeline.Result) {
	to.Add(pipelinetest.Send(result))
	pass(time.Second)
}

func (r *replica) deliver(intent pipeline.Intent, changes ...pipeline.Change) {
	send(r.upstream, pipeline.Result{Data: &pipeline.ChangeSet{Intent: intent, Changes: changes}})
}

func (r *replica) change(changes ...pipeline.Change) { r.deliver(pipeline.Partial, changes...) }

func (r *replica) cutOff() { send(r.upstream, pipeline.Result{Err: errors.New("down")}) }

func (r *replica) override(items ...pipeline.Change) {
	send(r.overrides, pipeline.Result{Data: &pipeline.ChangeSet{Intent: pipeline.Full, Changes: items}})
}

func (r *replica) serves(key string) string {
	item, _ := r.Snapshot().Get(pipeline.KindFlag, key)
	return valueIn(item.Object)
}
