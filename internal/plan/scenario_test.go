package plan_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/deadline"
	"github.com/flagpipe/flagpipe/internal/plan"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

var update = flag.Bool("update", false, "rewrite the expected lines in testdata")

// TestScenarios plays each file in testdata, whose README.md has the format. It writes
// the file again from its inputs and the plan's answers, and compares the two.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			got := play(t, string(want))
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			} else if got != string(want) {
				require.Equal(t, string(want), got)
			}
		})
	}
}

// scenarioLine splits a line into its time, the mark of an expected line, and the rest.
var scenarioLine = regexp.MustCompile(`^(\d\S*[hms])?\s*(->|=>|==)?\s*(.*)$`)

func play(t *testing.T, file string) string {
	var (
		out      strings.Builder
		comments string // those above the next input
		r        *runner
	)
	for line := range strings.Lines(file) {
		parts := scenarioLine.FindStringSubmatch(strings.TrimSpace(line))
		at, expected, input := parts[1], parts[2] != "", parts[3]
		switch {
		case expected:
		case input == "" || input[0] == '#':
			comments += line
		case strings.HasPrefix(input, "config "):
			out.WriteString(comments + line)
			comments, r = "", newRunner(t, &out, strings.Fields(input)[1:])
		default:
			if at != "" {
				r.waitUntil(epoch.Add(r.duration(at)))
			}
			fmt.Fprintf(&out, "%s%-9s %s\n", comments, clock(r.now), input)
			comments = ""
			r.input(strings.Fields(input))
		}
	}
	return out.String() + comments
}

var epoch = time.Unix(0, 0)

func clock(t time.Time) string { return t.Sub(epoch).String() }

// A fixedRandom makes every jitter its least (1) or its greatest (math.MaxUint64).
type fixedRandom uint64

func (r fixedRandom) Uint64() uint64 { return uint64(r) }

// A runner stands in for the loop and the sources.
type runner struct {
	t     *testing.T
	out   *strings.Builder
	plan  *plan.Plan
	names []string // in the order of Start.Source
	now   time.Time

	wakeAt        time.Time
	attached      string // the source whose Run has not returned
	cancelled     bool
	ignoresCancel bool
	tickets       []int // of the calls of Refresh that wait
	state         string
	onlyStarts    bool // write nothing else
}

func newRunner(t *testing.T, out *strings.Builder, settings []string) *runner {
	r, random := &runner{t: t, out: out, now: epoch, state: "initializing"}, fixedRandom(1)
	cfg := plan.Config{ // package flagpipe's defaults
		StartTimeout: 10 * time.Second, ReadyGrace: 2 * time.Second, FailoverAfter: 2 * time.Minute,
		ReturnAfter: 5 * time.Minute, MinBackoff: time.Second, MaxBackoff: 30 * time.Second,
	}
	lists := map[string]*[]string{"Initializers": &cfg.Initializers, "Synchronizers": &cfg.Synchronizers, "FDv1": &cfg.FDv1, "Backups": &cfg.Backups}
	switches := map[string]*bool{"BackupsFirst": &cfg.BackupsFirst, "RetryRetired": &cfg.RetryRetired}
	durations := map[string]*time.Duration{
		"StartTimeout": &cfg.StartTimeout, "ReadyGrace": &cfg.ReadyGrace, "FailoverAfter": &cfg.FailoverAfter, "ReturnAfter": &cfg.ReturnAfter,
		"RetryRetiredAfter": &cfg.RetryRetiredAfter, "MinBackoff": &cfg.MinBackoff, "MaxBackoff": &cfg.MaxBackoff,
	}
	for _, setting := range settings {
		switch name, value, _ := strings.Cut(setting, "="); {
		case lists[name] != nil:
			*lists[name] = strings.Split(value, ",")
		case switches[setting] != nil:
			*switches[setting] = true
		case durations[name] != nil:
			*durations[name] = r.duration(value)
		case name == "Standby":
			cfg.Standby = value
		case setting == "jitter=most":
			random = math.MaxUint64
		default:
			r.fatalf("unknown setting %q", setting)
		}
	}
	r.names = slices.Concat(cfg.Initializers, cfg.Synchronizers, cfg.FDv1, cfg.Backups)
	r.plan = plan.New(cfg, rand.New(random), epoch)
	return r
}

func (r *runner) input(words []string) {
	last := words[len(words)-1]
	switch input := strings.Join(words, " "); {
	case input == "begin", input == "begin while the cache loads":
		r.plan.Begin(r.now, input != "begin")
	case input == "the cache loads":
		r.plan.CopyLoaded()
		r.plan.CacheDone(r.now)
	case input == "the cache is empty":
		r.plan.CacheDone(r.now)
	case input == "refresh a test's server":
		r.plan.SkipRefreshGap()
		fallthrough
	case input == "refresh":
		r.tickets = append(r.tickets, r.plan.Refresh(r.now))
	case input == "drill "+last:
		if err := r.plan.FallBack(r.now, r.duration(last)); err != nil {
			r.write("=>", "FallBack fails: %v", err)
		}
	case input == "stop":
		r.plan.Stop(r.now)
		r.writeChanges(nil)
		r.wakeAt = time.Time{}
		return
	case input == "show":
		r.show()
		return
	case input == "wait":
		r.waitForStart()
	case input == "wait "+last:
		r.waitUntil(r.now.Add(r.duration(last)))
	case len(words) > 2 && words[1] == "times:":
		r.repeat(words[0], words[2:])
	case len(words) > 1 && words[0] == r.attached:
		r.sourceInput(words[1:])
	default:
		r.fatalf("%q is no input, or its source is not running", input)
	}
	r.advance()
}

func (r *runner) sourceInput(words []string) {
	last := words[len(words)-1]
	switch input := strings.Join(words, " "); {
	case input == "ignores cancellation":
		r.ignoresCancel = true
	case input == "is abandoned":
		r.attached = ""
		r.plan.Abandoned(r.now, errors.New("did not return"))
	case words[0] == "returns":
		r.attached = ""
		r.plan.Ended(r.now, r.errorOf(words[1:]))
	case r.cancelled:
		r.fatalf("the loop no longer listens to %s", r.attached)
	case words[0] == "sends":
		r.send(words[1:])
	case input == "polls every "+last:
		r.plan.Polls(r.duration(last))
	case input == "progresses":
		r.plan.Progressed(r.now, r.now)
	case input == "progresses for "+last:
		source, end := r.attached, r.now.Add(r.duration(last))
		for ; r.attached == source && !r.cancelled; r.waitUntil(deadline.Earliest(r.now.Add(time.Second), r.wakeAt)) {
			r.plan.Progressed(r.now, r.now)
			if r.advance(); !r.now.Before(end) {
				break
			}
		}
	default:
		r.fatalf("a source cannot %q", input)
	}
}

// send gives the plan one result, as the loop does.
func (r *runner) send(words []string) {
	var (
		result     plan.Result
		delivery   = plan.Delivery{Resumable: true}
		errorWords []string
	)
	intents := map[string]pipeline.Intent{"full": pipeline.Full, "partial": pipeline.Partial, "none": pipeline.None}
	for _, word := range words {
		switch name, value, _ := strings.Cut(word, "="); {
		case intents[word] != 0:
			result.HadData, delivery.Intent = true, intents[word]
		case word == "no-selector":
			delivery.Resumable = false
		case word == "cut-off":
			delivery.CutOff = errors.New("cut off from its upstream")
		case word == "older":
			result.PassedOver = errors.New("older than the data held")
		case word == "rejected":
			result.Rejected = fmt.Errorf("%w: rejected", pipeline.ErrInvalidData)
		case name == "rejected":
			result.Rejected = fmt.Errorf("%w: rejected: %w", pipeline.ErrInvalidData, r.errorOf([]string{value}))
		case name == "directive":
			result.TTL = r.duration(value)
		default:
			errorWords = append(errorWords, word)
		}
	}
	result.Err = r.errorOf(errorWords)
	if result.HadData && result.Rejected == nil && result.PassedOver == nil {
		r.plan.Applied(r.now, delivery)
	}
	r.plan.Received(r.now, result)
}

// An httpError is a StatusError without its advice, which would make the lines long.
type httpError struct{ status *transport.StatusError }

func (e httpError) Error() string { return "HTTP " + strconv.Itoa(e.status.Code) }
func (e httpError) Unwrap() error { return e.status }

func (r *runner) errorOf(words []string) (err error) {
	named := map[string]error{"error": errors.New("no connection"), "invalid-data": pipeline.ErrInvalidData}
	marks := map[string]error{"selector-refused": pipeline.ErrSelectorRefused, "behind": pipeline.ErrBehind}
	for _, word := range words {
		code, _ := strconv.Atoi(word)
		switch name, value, _ := strings.Cut(word, "="); {
		case named[word] != nil:
			err = named[word]
		case code == 401 || code == 403 || code == 404:
			err = pipeline.Terminal(httpError{&transport.StatusError{Code: code}})
		case code != 0:
			err = httpError{&transport.StatusError{Code: code}}
		case marks[word] != nil:
			err = fmt.Errorf("%w: %w", err, marks[word])
		case name == "retry-after":
			err = pipeline.RetryAfter(err, r.duration(value))
		default:
			r.fatalf("unknown word %q", word)
		}
	}
	return err
}

// repeat gives the same inputs, which commas separate, to each of the next attempts.
func (r *runner) repeat(count string, words []string) {
	n, err := strconv.Atoi(count)
	require.NoError(r.t, err)
	r.onlyStarts = true
	for range n {
		if r.attached == "" {
			r.waitForStart()
		}
		for input := range strings.SplitSeq(strings.Join(words, " "), ", ") {
			r.sourceInput(strings.Fields(input))
			r.advance()
		}
	}
	r.onlyStarts = false
}

// waitUntil calls Advance only when the orders ask for it, so that a missing deadline shows.
func (r *runner) waitUntil(end time.Time) {
	if end.Before(r.now) {
		r.fatalf("%s has passed", clock(end))
	}
	for deadline.Due(r.wakeAt, end) {
		r.now = r.wakeAt
		r.advance()
	}
	r.now = end
}

func (r *runner) waitForStart() {
	for limit, started := r.now.Add(24*time.Hour), false; !started; started = r.advance() {
		if !deadline.Due(r.wakeAt, limit) {
			r.fatalf("no attempt starts within a day")
		}
		r.now = r.wakeAt
	}
}

// advance carries out the plan's orders until nothing more is due now.
func (r *runner) advance() (started bool) {
	for range 10 {
		if r.attached != "" && !r.cancelled {
			r.plan.Polls(0) // as the loop does when the source has reported no interval
		}
		orders := r.plan.Advance(r.now)
		r.writeChanges(orders.Start)
		require.Equal(r.t, r.plan.Status().RecoversAt, orders.RecoverAt)
		r.wakeAt = deadline.Earliest(orders.WakeAt, orders.RecoverAt)
		switch {
		case orders.FatalErr != nil:
			r.write("=>", "Run fails: %v", orders.FatalErr)
			r.wakeAt = time.Time{}
			return started
		case orders.Start != nil:
			require.False(r.t, orders.Detach)
			r.start(*orders.Start)
			started = true
		case orders.Detach && r.attached != "" && !r.cancelled:
			r.write("=>", "cancel %s", r.attached)
			r.cancelled = true
			if !r.ignoresCancel {
				r.attached = ""
				r.plan.Ended(r.now, context.Canceled)
				continue
			}
		}
		if !deadline.Due(r.wakeAt, r.now) {
			return started
		}
	}
	r.fatalf("the plan keeps asking to be woken at %s", clock(r.wakeAt))
	return false
}

func (r *runner) start(s plan.Start) {
	if r.attached != "" || r.names[s.Source] != s.Name {
		r.fatalf("cannot start %+v while %q is attached", s, r.attached)
	}
	r.attached, r.cancelled, r.ignoresCancel = s.Name, false, false
	r.write("=>", "start %s%s%s", s.Name, when(!s.Resume, ", without the selector"), when(s.ForRefresh, ", for Refresh"))
}

// writeChanges writes the transitions, a new state, and the answers to calls of Refresh.
func (r *runner) writeChanges(start *plan.Start) {
	transitions := r.plan.Transitions()
	if start != nil { // the order's own line stands for this transition
		want := plan.Transition{Kind: plan.AttemptStarted, At: r.now, Source: start.Name, Role: start.Role}
		require.Contains(r.t, transitions, want)
		transitions = slices.DeleteFunc(transitions, func(t plan.Transition) bool { return t == want })
	}
	for _, t := range transitions {
		require.Equal(r.t, r.now, t.At)
		r.write("->", "%s", string(t.Kind)+when(t.From != "", " from "+t.From)+when(t.From != "" && t.Source != "", " to")+
			when(t.Source != "", " "+t.Source)+when(t.Role != "", " as "+string(t.Role))+
			when(!t.Until.IsZero(), " until "+clock(t.Until))+when(t.Err != nil, fmt.Sprintf(" (%v)", t.Err)))
	}
	status := r.plan.Status()
	if state := string(status.State) + when(status.Ready, ", ready"); state != r.state && !r.onlyStarts {
		r.state = state
		r.write("==", "%s", state)
	}
	r.tickets = slices.DeleteFunc(r.tickets, func(ticket int) bool {
		answered := status.Vouched > ticket || status.Refused > ticket
		if answered {
			r.write("=>", "Refresh %s", when(status.Vouched > ticket, "succeeds")+when(status.Vouched <= ticket, "fails"))
		}
		return answered
	})
}

func (r *runner) show() {
	s := r.plan.Status()
	r.write("==", "%s since %s%s%s%s", s.State, clock(s.Since), when(s.Source != "", ", on "+s.Source),
		when(!s.RecoversAt.IsZero(), ", in a fallback"), lastError(s.LastError))
	r.write("==", "next deadline: %s", cmp.Or(when(!r.wakeAt.IsZero(), clock(r.wakeAt)), "none"))
	r.write("==", "counts: %s", cmp.Or(strings.Join(countAboveZero.FindAllString(fmt.Sprintf("%+v", s.Counts), -1), " "), "all zero"))
	for _, source := range s.Sources {
		r.write("==", "%s: %s, %s%s", source.Name, source.Role, source.Standing, lastError(source.LastError))
	}
}

var countAboveZero = regexp.MustCompile(`\w+:[1-9]\d*`)

func lastError(err error) string { return when(err != nil, fmt.Sprintf(", last error %q", err)) }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (r *runner) write(mark, format string, args ...any) {
	if !r.onlyStarts || strings.HasPrefix(format, "start") {
		fmt.Fprintf(r.out, "%-9s   %s %s\n", clock(r.now), mark, fmt.Sprintf(format, args...))
	}
}

func (r *runner) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(r.t, err)
	return d
}

func (r *runner) fatalf(format string, args ...any) {
	r.t.Fatalf("%s\nat %s: %s", r.out, clock(r.now), fmt.Sprintf(format, args...))
}
