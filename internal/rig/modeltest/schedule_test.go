package modeltest

import (
	"math"
	"time"

	"pgregory.net/rapid"
)

// A schedule is everything that the outside world does to one Composite.
type schedule struct {
	Config config
	Seed   uint64 // of the loop's jitter
	// Scripts go to the attempts in order, whichever source makes them. The
	// faults stop when they run out.
	Scripts  []script
	Acts     []act
	Watchers []watcherPlan
	Stop     stopPlan
}

// A config's zero durations are the library's defaults.
type config struct {
	Initializers, Synchronizers, FDv1 int
	Staged, Cached                    bool

	StartTimeout, ReadyGrace, FailoverAfter, ReturnAfter, RetryRetiredAfter, MinBackoff, MaxBackoff time.Duration
}

// A script is one attempt.
type script struct {
	Steps []step
	// After its steps it waits, and returns End. It returns the same if it is
	// cancelled, when it must not count.
	Wait   wait
	End    fault
	Panics bool
	// Once cancelled it takes Linger to return, and meanwhile offers Late.
	Linger time.Duration
	Late   step
}

// A step changes the server's data, and sends one result.
type step struct {
	Wait      wait
	Edits     []edit
	Data      dataKind
	Bare      bool  // the data has no selector
	Order     order // to the stages
	Err       fault
	Directive bool
	TTL       time.Duration
}

// A wait lasts For, counted from the end of the fallback if it is ToRecovery and
// there is one. That is the way to tie with a TTL that has jitter.
type wait struct {
	For        time.Duration
	ToRecovery bool
}

type dataKind string

const (
	noData       dataKind = ""
	delta        dataKind = "delta" // a Partial if the attempt has a basis, or else a Full
	full         dataKind = "full"
	none         dataKind = "none"          // with a basis or without
	blindPartial dataKind = "blind partial" // with a basis or without
	noIntent     dataKind = "no intent"
)

// A fault is an error. Its zero value is nil.
type fault struct {
	Kind       faultKind
	RetryAfter time.Duration
}

type faultKind string

const (
	noFault     faultKind = ""
	transient   faultKind = "transient"
	invalidData faultKind = "invalid data"
	terminal    faultKind = "terminal"
)

// A watcherPlan subscribes at Join, and takes Pause over each update. With a
// Pause of never, it reads no more until Run has returned.
type watcherPlan struct {
	Join, Pause time.Duration
	Leave       time.Duration // after Join; zero is never
}

// A stopPlan ends Run's context early. With no When, it ends only after the
// Composite has converged.
type stopPlan struct {
	When    stopKind
	Attempt int
	Wait    wait
}

type stopKind string

const (
	stopAtEnd        stopKind = ""
	stopAfterRun     stopKind = "after Run is called"
	stopAfterAttempt stopKind = "after the attempt starts"
	stopOnSend       stopKind = "as a result is sent, from that attempt on"
	stopInStage      stopKind = "in a stage, from that attempt on"
)

// longestWait bounds every timer of a schedule and of the library.
const longestWait = time.Hour + time.Second

// Durations are small multiples of one unit, so that they tie. With a unit of a
// nanosecond even those with jitter do.
var schedules = rapid.OneOf(schedulesIn(time.Second), schedulesIn(time.Nanosecond))

func schedulesIn(unit time.Duration) *rapid.Generator[schedule] {
	var (
		configs  = configsIn(unit)
		scripts  = scriptsIn(unit)
		waits    = waitsIn(unit)
		acts     = actsIn(unit)
		stops    = pick(stopAtEnd, stopAtEnd, stopAtEnd, stopAtEnd, stopAtEnd, stopAfterAttempt, stopOnSend, stopInStage, stopAfterRun)
		spans    = pick(0, 0, 0, 0, 5*unit, time.Minute, time.Hour)
		pauses   = pick(0, unit, time.Minute, time.Hour, never, never)
		watchers = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) watcherPlan {
			return watcherPlan{Join: spans.Draw(t, "join"), Pause: pauses.Draw(t, "pause"), Leave: spans.Draw(t, "leave")}
		}), 0, 2)
	)
	return rapid.Custom(func(t *rapid.T) schedule {
		s := schedule{Config: configs.Draw(t, "config"), Watchers: watchers.Draw(t, "watchers"), Seed: rapid.Uint64Min(1).Draw(t, "seed")}
		// Left to itself, rapid makes slices of about five.
		atLeast, atMost := pick(1, 10, 20, 40).Draw(t, "length"), 60
		if s.Config.Cached {
			atLeast, atMost = 1, 4 // the cache matters at the start, and every write syncs a real file
		}
		s.Scripts = rapid.SliceOfN(scripts, atLeast, atMost).Draw(t, "scripts")
		if rapid.Bool().Draw(t, "operated") {
			s.Acts = acts.Draw(t, "acts")
		}
		if s.Stop.When = stops.Draw(t, "stop"); s.Stop.When != stopAtEnd {
			s.Stop.Attempt = rapid.IntRange(0, len(s.Scripts)-1).Draw(t, "attempt")
			s.Stop.Wait = waits.Draw(t, "wait")
		}
		return s
	})
}

func configsIn(unit time.Duration) *rapid.Generator[config] {
	var (
		counts = pick(0, 1, 2, 3)
		spans  = pick(0, unit, 2*unit, 3*unit, 5*unit, 10*unit, 60*unit)
	)
	return rapid.Custom(func(t *rapid.T) config {
		c := config{
			Initializers:  counts.Draw(t, "initializers"),
			Synchronizers: pick(1, 2, 2, 2, 3, 3, 0).Draw(t, "synchronizers"),
			FDv1:          counts.Draw(t, "fdv1"),
			Staged:        rapid.Bool().Draw(t, "staged"),
			Cached:        oneIn(10).Draw(t, "cached"),

			StartTimeout:      spans.Draw(t, "StartTimeout"),
			ReadyGrace:        spans.Draw(t, "ReadyGrace"),
			FailoverAfter:     spans.Draw(t, "FailoverAfter"),
			ReturnAfter:       spans.Draw(t, "ReturnAfter"),
			RetryRetiredAfter: pick(0, 0, unit, 5*unit, 60*unit).Draw(t, "RetryRetiredAfter"),
			MinBackoff:        spans.Draw(t, "MinBackoff"),
		}
		c.MaxBackoff = c.MinBackoff * time.Duration(pick(1, 3, 8, 30).Draw(t, "MaxBackoff"))
		if c.Initializers+c.Synchronizers+c.FDv1 == 0 {
			c.Synchronizers = 1
		}
		return c
	})
}

func scriptsIn(unit time.Duration) *rapid.Generator[script] {
	var (
		steps   = stepsIn(unit)
		several = rapid.SliceOfN(steps, 0, 5)
		waits   = waitsIn(unit)
		faults  = faultsIn(unit)
		seldom  = oneIn(12)
		often   = oneIn(3)
		lingers = pick(0, unit, 2*unit, time.Second, abandonAfter-1)
		stuck   = pick(abandonAfter, abandonAfter+1, time.Minute, time.Hour)
	)
	return rapid.Custom(func(t *rapid.T) script {
		s := script{Steps: several.Draw(t, "steps"), Wait: waits.Draw(t, "wait"), Panics: seldom.Draw(t, "panics")}
		if !often.Draw(t, "orderly") {
			s.End = faults.Draw(t, "end")
		}
		if often.Draw(t, "slow") {
			s.Linger, s.Late = lingers.Draw(t, "linger"), steps.Draw(t, "late")
			if seldom.Draw(t, "stuck") {
				s.Linger = stuck.Draw(t, "linger")
			}
		}
		return s
	})
}

func stepsIn(unit time.Duration) *rapid.Generator[step] {
	var (
		waits  = waitsIn(unit)
		faults = faultsIn(unit)
		kinds  = pick(delta, delta, delta, delta, delta, delta, full, full, none, none, noData, noData, noData, noData, blindPartial, noIntent)
		orders = pick(reject, reject, explode)
		ttls   = pick(unit, 2*unit, 5*unit, 10*unit, abandonAfter, time.Minute, time.Hour, time.Hour+1, 0, -unit, math.MaxInt64)
		items  = rapid.IntRange(0, len(itemIDs)-1)
		small  = pick(0, 1, 2, 3)
		edits  = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) edit {
			return edit{Item: items.Draw(t, "item"), Version: small.Draw(t, "version"), Value: small.Draw(t, "value")}
		}), 0, 3)
		seldom = oneIn(10)
		often  = oneIn(3)
	)
	return rapid.Custom(func(t *rapid.T) step {
		s := step{Wait: waits.Draw(t, "wait"), Data: kinds.Draw(t, "data"), Directive: seldom.Draw(t, "directive")}
		if s.Data == noData {
			s.Directive = often.Draw(t, "directive")
		} else {
			s.Edits, s.Bare = edits.Draw(t, "edits"), often.Draw(t, "bare")
			if seldom.Draw(t, "ordered") {
				s.Order = orders.Draw(t, "order")
			}
		}
		if s.Directive {
			s.TTL = ttls.Draw(t, "ttl")
		}
		if s.Data == noData && !s.Directive || seldom.Draw(t, "fails") || s.Directive && often.Draw(t, "has cause") {
			s.Err = faults.Draw(t, "err")
		}
		return s
	})
}

func waitsIn(unit time.Duration) *rapid.Generator[wait] {
	return pick(wait{}, wait{}, wait{}, wait{For: unit}, wait{For: unit}, wait{For: 2 * unit}, wait{For: 3 * unit},
		wait{For: 5 * unit}, wait{For: 10 * unit}, wait{For: healthyAfter - 1}, wait{For: healthyAfter},
		wait{For: 2 * time.Minute}, wait{For: 10 * time.Minute},
		wait{ToRecovery: true}, wait{ToRecovery: true, For: -1})
}

func faultsIn(unit time.Duration) *rapid.Generator[fault] {
	var (
		kinds  = pick(transient, transient, transient, transient, transient, invalidData, invalidData, terminal)
		delays = pick(0, 0, 0, 0, 0, unit, 5*unit, 60*unit)
	)
	return rapid.Custom(func(t *rapid.T) fault {
		return fault{Kind: kinds.Draw(t, "kind"), RetryAfter: delays.Draw(t, "retry after")}
	})
}

// pick draws about evenly, so that repeating a choice weights it, and shrinks to
// the first. rapid.SampledFrom and rapid's integers favour small values.
func pick[T any](choices ...T) *rapid.Generator[T] {
	return rapid.Map(rapid.Uint64(), func(n uint64) T {
		const scatter = 0x9E3779B97F4A7C15
		return choices[(n*scatter>>32)%uint64(len(choices))]
	})
}

func oneIn(n int) *rapid.Generator[bool] { return pick(append(make([]bool, n-1), true)...) }
