package outcometest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/pipeline"
)

var (
	schedules = flag.Uint64("schedules", 200, "how many schedules to play")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

// The flag changes, and the pipeline is looked at, this often.
const step = 37 * time.Second

type property string

const (
	catchesUp   property = "once a fresh request would be served, the data is current within the bound"
	neverStale  property = "it is never Valid for long on old data"
	fewRequests property = "requests an hour stay under the bound"
	fewLogLines property = "log lines an hour stay under the bound"
	maxFailures          = 3 // of each property, that are printed
)

// A measure is a figure that must stay within its bound.
type measure struct {
	got, bound float64
	unit       string
}

func (m measure) share() float64 { return m.got / m.bound }

func minutes(got, bound time.Duration) measure { return measure{got.Minutes(), bound.Minutes(), "min"} }

func TestOutcomes(t *testing.T) {
	failures, nearest, served := map[property]int{}, map[property]measure{}, uint64(0)
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		s := scheduleOf(seed)
		var measures map[property]measure
		synctest.Test(t, func(t *testing.T) { measures = play(t, s, seed) })
		for p, m := range measures {
			if best, seen := nearest[p]; !seen || m.share() > best.share() {
				nearest[p] = m
			}
			if p == catchesUp {
				served++
			}
			if m.share() > 1 {
				failures[p]++
				if failures[p] <= maxFailures {
					t.Logf("seed %d breaks %q: %+v\n%+v", seed, p, m, s)
				}
			}
		}
	}
	for p, m := range nearest {
		t.Logf("%s: at worst %.1f of %.0f %s", p, m.got, m.bound, m.unit)
	}
	assert.Empty(t, failures)
	assert.GreaterOrEqual(t, served, *schedules*9/10, "too many runs ended before they were Ready")
}

// A run is one schedule being played.
type run struct {
	*flagpipe.Composite
	server    *sim.Server
	changedAt []time.Time // when the server left each version, from 1
	validLag  time.Duration
}

func play(t *testing.T, s schedule, seed uint64) map[property]measure {
	r, logs := &run{server: sim.New()}, &lineTimes{}
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{
		SDKKey: "sdk-key", StreamURL: sim.URL, PollURL: sim.URL, Client: r.server.Client(),
		Mode: s.Mode, FDv1: s.FDv1, PollInterval: s.Interval, Logger: slog.New(logs),
	})
	require.NoError(t, err)
	cfg.JitterSeed = seed
	r.Composite, err = flagpipe.New(cfg)
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	start := sync.OnceFunc(func() { go func() { ended <- r.Run(ctx) }() })
	for _, p := range append(s.Phases, s.Last) {
		r.server.Answer(p.reply)
		r.server.Disturb(p.Disturb, p.TTL)
		start()
		for left := p.Length; left > 0; left -= step {
			r.advance(min(left, step))
		}
	}
	// Twice, since one delivery may be luck, or an attempt that began before.
	took := max(r.catchUp(s.catchUp()), r.catchUp(s.catchUp()))
	cancel()

	var requests []time.Time
	for _, request := range r.server.Requests() {
		requests = append(requests, request.At)
	}
	exhausted := errors.Is(<-ended, flagpipe.ErrExhausted) // with no data it says so at once, and ends
	measures := map[property]measure{
		neverStale:  minutes(r.validLag, s.validLag()),
		fewRequests: {busiestHour(requests), float64(s.requestsAnHour()), "requests"},
		fewLogLines: {busiestHour(logs.times), maxLogLinesAnHour, "lines"},
	}
	if !exhausted {
		measures[catchesUp] = minutes(took, s.catchUp())
	}
	if *schedules == 1 {
		fmt.Printf("%+v\n%s", s, logs.text)
	}
	return measures
}

// advance changes the flag, lets time pass, and notes how far a Valid pipeline is behind.
func (r *run) advance(d time.Duration) {
	r.server.Change()
	r.changedAt = append(r.changedAt, time.Now())
	time.Sleep(d)
	synctest.Wait()
	if held := r.held(); r.Status().State == flagpipe.Valid && held <= len(r.changedAt) {
		r.validLag = max(r.validLag, time.Since(r.changedAt[max(held, 1)-1]))
	}
}

func (r *run) held() int {
	item, _ := r.Snapshot().Get(pipeline.KindFlag, sim.Flag)
	return item.Version
}

// catchUp returns how long the next change takes to arrive, or more than bound.
func (r *run) catchUp(bound time.Duration) time.Duration {
	began, wanted := time.Now(), len(r.changedAt)+2
	for r.held() < wanted && time.Since(began) <= bound && (r.Status().Ready || r.Status().State != flagpipe.Off) {
		r.advance(step)
	}
	return time.Since(began)
}

func busiestHour(times []time.Time) float64 {
	var most, from int
	for i, at := range times {
		for at.Sub(times[from]) >= time.Hour {
			from++
		}
		most = max(most, i-from+1)
	}
	return float64(most)
}

// lineTimes is a log handler that notes when each line above DEBUG was written.
type lineTimes struct {
	mu    sync.Mutex
	times []time.Time
	text  []byte // only for a single schedule
}

func (l *lineTimes) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (l *lineTimes) WithAttrs([]slog.Attr) slog.Handler               { return l }
func (l *lineTimes) WithGroup(string) slog.Handler                    { return l }

func (l *lineTimes) Handle(_ context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times = append(l.times, r.Time)
	if *schedules == 1 {
		l.text = fmt.Append(l.text, r.Time.UTC().Format(time.TimeOnly), " ", r.Message)
		for attr := range r.Attrs {
			l.text = fmt.Append(l.text, " ", attr)
		}
		l.text = append(l.text, '\n')
	}
	return nil
}
