package relay_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
	"github.com/flagpipe/flagpipe/store"
)

// Two replicas see one upstream, each missing some of its states, and clients
// of every kind move between them, stall and resume. There are so few keys,
// versions and values that states often come round again.
func TestAClientThatChecksVersionsHoldsItsReplicasData(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed)
				for range 150 {
					w.step()
				}
			})
		})
	}
}

type world struct {
	t        *testing.T
	random   *rand.Rand
	upstream *store.Snapshot
	replicas [2]*scripted
	clients  []*wanderer
	story    []string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), upstream: &store.Snapshot{}}
	for i := range w.replicas {
		w.restart(i)
	}
	for _, route := range []string{"/all", "/sdk/stream", "/sdk/stream", "/sdk/stream", "/sdk/poll", "/sdk/latest-all"} {
		c := &wanderer{modelClient: newModelClient(t), route: route, keepsFirstBasis: len(w.clients) == 1, etags: map[string]string{}}
		w.clients = append(w.clients, c)
		t.Cleanup(c.disconnect)
	}
	return w
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) restart(i int) {
	for _, c := range w.clients {
		if c.replica == w.replicas[i] {
			c.disconnect()
		}
	}
	if w.replicas[i] != nil {
		w.replicas[i].stop()
	}
	w.replicas[i] = startScripted(w.t, relay.Config{})
	w.replicas[i].replace(w.upstream.Diff(nil)...)
}

func (w *world) randomItem() pipeline.Change {
	key := string(rune('a' + w.random.IntN(3)))
	item := flag(key, 1+w.random.IntN(4), fmt.Sprint(w.random.IntN(2)))
	switch held, _ := w.upstream.Get(pipeline.KindFlag, key); w.random.IntN(20) {
	case 0:
		item.Object = fmt.Appendf(nil, `{"key":%q,"on":%t}`, key, item.Version > 2)
	case 1:
		item.Object = fmt.Appendf(nil, `{"version":%d}`, item.Version)
	case 2:
		item.Version++
	case 3, 4, 5, 6, 7, 8, 9, 10:
		item = flag(key, held.Version+1, "0")
	case 11, 12:
		item.Object = fmt.Appendf(nil, `{"key":%q,"version":%d,"rules":5}`, key, item.Version)
	}
	return item
}

func (w *world) step() {
	at, who := w.random.IntN(len(w.replicas)), w.random.IntN(len(w.clients))
	replica, client := w.replicas[at], w.clients[who]
	switch roll := w.random.IntN(100); {
	case roll < 40:
		change := w.randomItem()
		change.Deleted = roll < 14
		w.upstream = w.upstream.Apply(pipeline.ChangeSet{Intent: pipeline.Partial, Changes: []pipeline.Change{change}})
		w.tell("upstream: %s@%d %s, deleted: %t", change.Key, change.Version, change.Object, change.Deleted)
		for i, r := range w.replicas {
			if w.random.IntN(4) > 0 {
				w.tell("replica %d catches up", i)
				r.replace(w.upstream.Diff(nil)...)
			}
		}
	case roll < 45:
		item := w.randomItem()
		w.tell("replica %d: override %s@%d %s", at, item.Key, item.Version, item.Object)
		replica.override(item)
	case roll < 55:
		w.tell("replica %d: no override", at)
		replica.override()
	case roll < 57:
		w.tell("replica %d restarts", at)
		w.restart(at)
	case roll < 62:
		w.tell("client %d disconnects", who)
		client.disconnect()
	case roll < 75 && client.link != nil:
		w.tell("client %d stalls, or reads again", who)
		client.link.toggle()
	default:
		w.tell("client %d asks replica %d", who, at)
		current, before := client.selector == replica.selector() && !client.keepsFirstBasis, client.fullTransfers
		client.visit(replica)
		w.check(who, replica)
		require.False(w.t, current && client.fullTransfers > before, "a current client was sent everything")
	}
	synctest.Wait()
	for who, c := range w.clients {
		if c.link != nil && !c.link.stalled() {
			c.read(c.link.take())
			w.check(who, c.replica)
		}
	}
}

func (w *world) check(who int, r *scripted) {
	want := map[pipeline.ItemID]string{}
	for item := range r.flags.Snapshot().All() {
		want[item.ID()] = string(item.Object)
	}
	got := w.clients[who].data()
	for override := range r.flags.Snapshot().Overrides().All() { // it is served at a raised version, and marked
		if id := override.ID(); got[id] != "" {
			got[id], want[id] = withoutVersion(w.t, got[id]), withoutVersion(w.t, want[id])
		}
	}
	for _, id := range r.flags.Unparsable() { // what stands in for it may be from another replica
		require.NotContains(w.t, got[id], `"rules":5`)
		delete(want, id)
		delete(got, id)
	}
	require.Equal(w.t, want, got, "client %d, on %s, after:\n%v", who, w.clients[who].route, lines(w.story))
}

func withoutVersion(t *testing.T, object string) string {
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(object), &members))
	delete(members, "version")
	delete(members, "$flagpipe")
	return fmt.Sprintf("%s", members)
}

type lines []string

func (l lines) String() (text string) {
	for _, line := range l {
		text += line + "\n"
	}
	return text
}

// A wanderer is a client that may be given to any replica.
type wanderer struct {
	*modelClient
	route           string
	keepsFirstBasis bool // as the Node SDK does
	basis           string
	etags           map[string]string // by URL, as in the SDKs

	replica *scripted
	link    *link // nil without a stream
}

func (c *wanderer) visit(r *scripted) {
	c.disconnect()
	if r.poll(c.selector) == "503" { // the selector is another replica's
		pass(pipeline.MaxLag + time.Second)
		r.confirm()
	}
	var header []string
	if c.keepsFirstBasis && c.basis != "" {
		header = []string{"Last-Event-ID", c.lastEventID}
	} else {
		c.basis = c.selector
	}
	target := c.route + "?basis=" + c.basis
	if c.route == "/sdk/latest-all" {
		target = c.route
	}
	if c.route == "/all" || c.route == "/sdk/stream" {
		c.replica, c.link = r, dial(r, request(http.MethodGet, target, nil, header...))
		c.read(c.link.take())
		return
	}
	w := r.get(target, "If-None-Match", c.etags[target])
	c.etags[target] = w.Header().Get("ETag")
	switch {
	case w.Code == http.StatusNotModified:
	case c.route == "/sdk/poll":
		for _, e := range pollEvents(c.t, w.Body.Bytes()) {
			c.take(e)
		}
	default:
		c.takeAll(w.Body.Bytes())
	}
	if c.route == "/sdk/latest-all" {
		c.selector = strings.Trim(c.etags[target], `W/"`)
	}
}

func (c *wanderer) disconnect() {
	if c.link != nil {
		c.link.hangUp()
	}
	c.replica, c.link, c.unread = nil, nil, ""
}

// A link is a stream's ResponseWriter, whose writes can be made to wait.
type link struct {
	*httptest.ResponseRecorder
	hangUp func()

	mu     sync.Mutex
	resume chan struct{} // nil unless stalled
	gone   <-chan struct{}
}

func dial(h http.Handler, r *http.Request) *link {
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{ResponseRecorder: httptest.NewRecorder(), hangUp: cancel, gone: ctx.Done()}
	go h.ServeHTTP(l, r.WithContext(ctx))
	synctest.Wait()
	return l
}

func (l *link) Write(b []byte) (int, error) {
	l.mu.Lock()
	resume := l.resume
	l.mu.Unlock()
	if resume != nil {
		select {
		case <-resume:
		case <-l.gone:
			return 0, context.Canceled
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ResponseRecorder.Write(b)
}

func (l *link) toggle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resume == nil {
		l.resume = make(chan struct{})
	} else {
		close(l.resume)
		l.resume = nil
	}
}

func (l *link) stalled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.resume != nil
}

func (l *link) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.Body.Reset()
	return l.Body.String()
}
