package fleettest

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"sync"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

var flagKeys = [...]string{"a", "b", "c"}

// The values that the server never gives a flag.
const (
	absent     = 0
	overridden = -1
)

// A setting is a flag's version, and the number that it serves. The zero value is absent.
type setting struct{ version, value int }

func (s setting) change(key string) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, s.version, fmt.Appendf(nil,
		`{"key":%q,"version":%d,"on":false,"offVariation":0,"variations":[%d]}`, key, s.version, s.value))
}

var variations = regexp.MustCompile(`"variations":\[(-?\d+)`)

func valueIn(object []byte) int {
	match := variations.FindSubmatch(object)
	if match == nil {
		return absent
	}
	value, _ := strconv.Atoi(string(match[1]))
	return value
}

// values has the number that each of flagKeys serves.
type values [len(flagKeys)]int

func valuesOf(data *store.Snapshot) (v values) {
	for i, key := range flagKeys {
		item, _ := data.Get(pipeline.KindFlag, key)
		v[i] = valueIn(item.Object)
	}
	return v
}

// A truth is every state that the server has had, in order, and the promises found broken.
type truth struct {
	mu     sync.Mutex
	states [][len(flagKeys)]setting
	broken map[property]string // the first way in which each was
}

func (t *truth) latest() (v values) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, s := range t.states[len(t.states)-1] {
		v[i] = s.value
	}
	return v
}

func (t *truth) breaks(p property, how string) {
	if _, known := t.broken[p]; !known {
		t.broken[p] = how
	}
}

func (t *truth) verdict() map[property]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.broken)
}

// A witness follows what one process, or the store, serves. It knows one thing: each flag's
// values must come in the order in which the server had them.
type witness struct {
	truth   *truth
	name    string
	promise property
	// reached has, for each flag, the earliest of the server's states that explains all seen so far.
	reached [len(flagKeys)]int
}

func (w *witness) see(v values) {
	t := w.truth
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, value := range v {
		at := w.reached[i]
		for value != overridden && at < len(t.states) && t.states[at][i].value != value {
			at++
		}
		if at == len(t.states) {
			t.breaks(w.promise, fmt.Sprintf("%s took flag %s from %d back to %d", w.name, flagKeys[i], t.states[w.reached[i]][i].value, value))
			continue
		}
		w.reached[i] = at
	}
}

// inherit holds w to what other has served.
func (w *witness) inherit(other *witness) {
	w.truth.mu.Lock()
	defer w.truth.mu.Unlock()
	w.reached = other.reached
}
