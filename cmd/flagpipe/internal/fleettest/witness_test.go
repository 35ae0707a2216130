package fleettest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

var flagKeys = [...]string{"a", "b", "c"}

// The values that the server never gives a flag.
const (
	absent     = 0
	overridden = -1
	foreign    = -2 // the other environment's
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

type state [len(flagKeys)]setting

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
	states []state
	began  []time.Time // of each state
	// blindSpots are the times of restores and deletions, if some replica reads FDv1.
	blindSpots []time.Time
	broken     map[property]string // the first way in which each was
}

func (t *truth) latest() (v values) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, s := range t.states[len(t.states)-1] {
		v[i] = s.value
	}
	return v
}

// excuses reports whether a return to state is where the promise ends: FDv1 has no revisions,
// and there was a restore or a deletion close to the time at which the server left that state.
func (t *truth) excuses(state int) bool {
	return slices.ContainsFunc(t.blindSpots, func(at time.Time) bool { return at.Sub(t.began[state+1]).Abs() <= time.Minute })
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
		has := func(s state) bool { return s[i].value == value }
		reached := w.reached[i]
		switch ahead := slices.IndexFunc(t.states[reached:], has); {
		case value == overridden:
		case value == foreign:
			t.breaks(staysAtHome, w.name+" served the other environment's flags")
		case ahead >= 0:
			w.reached[i] += ahead
		default:
			for w.reached[i] > 0 && !has(t.states[w.reached[i]]) {
				w.reached[i]--
			}
			broken := w.promise
			if t.excuses(w.reached[i]) {
				broken = excused
			}
			t.breaks(broken, fmt.Sprintf("at %v %s took flag %s from %d back to %d", time.Since(t.began[0]), w.name, flagKeys[i], t.states[reached][i].value, value))
		}
	}
}

// inherit holds w to what other has served.
func (w *witness) inherit(other *witness) {
	w.truth.mu.Lock()
	defer w.truth.mu.Unlock()
	w.reached = other.reached
}
