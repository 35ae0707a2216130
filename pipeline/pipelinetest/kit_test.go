package pipelinetest_test

import (
	"errors"
	"log"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	delivers    = "delivers what is published"
	deletes     = "delivers deletions"
	stops       = "stops promptly when cancelled"
	missesNone  = "misses no change made in an outage"
	reports     = "reports an outage"
	keepsData   = "drops no data when a read fails"
	notTerminal = "marks no passing error Terminal"
	keepsDate   = "keeps the date of a copy"
	notAhead    = "dates nothing in the future"
	notBack     = "never lets its dates go backwards"
)

var brokenRule = regexp.MustCompile(`broken rule "([^"]+)"`)

// An outcome is a report, and how long it took on a fake clock.
type outcome struct {
	pipelinetest.Report
	broken []string
	took   time.Duration
}

func check(t *testing.T, flaw string, adjust ...func(*logSource, *pipelinetest.Fixture)) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		o.Report = pipelinetest.Check(func() pipelinetest.Fixture {
			source := &logSource{flaw: flaw, testEnded: t.Context().Done()}
			fixture := source.fixture()
			for _, a := range adjust {
				a(source, &fixture)
			}
			return fixture
		})
		o.took = time.Since(began)
		time.Sleep(time.Minute) // for the flawed source's stragglers
	})
	if o.Err != nil {
		for _, match := range brokenRule.FindAllStringSubmatch(o.Err.Error(), -1) {
			o.broken = append(o.broken, match[1])
		}
	}
	return o
}

func asBackup(s *logSource, f *pipelinetest.Fixture) { s.once, f.OneOff = true, true }

// withFirstHooksOnly leaves Source, Publish and DeleteItem.
func withFirstHooksOnly(s *logSource, f *pipelinetest.Fixture) {
	f.Publish = func(item pipeline.Item) error { return s.add(pipeline.Change{Item: item}, time.Now()) }
	f.PublishAt, f.SetOutage = nil, nil
}

func TestACorrectSourcePassesEveryRuleQuickly(t *testing.T) {
	for _, habit := range []string{
		"none", "shares a lazy client", "dates in the record", "has a clock that wavers", "rides an outage out",
	} {
		t.Run(habit, func(t *testing.T) {
			o := check(t, habit)
			require.NoError(t, o.Err)
			assert.Empty(t, o.Untried)
			assert.Less(t, o.took, 3*time.Second)
		})
	}
}

func TestEachFlawIsNamedByItsRule(t *testing.T) {
	for flaw, want := range map[string][]string{
		"drops segments":              {delivers},
		"drops versions":              {delivers},
		"garbles objects":             {delivers},
		"panics":                      {delivers},
		"drops deletions":             {deletes},
		"deletes only flags":          {deletes},
		"deletes a key in every kind": {deletes, missesNone},
		"starts with a Partial":       {"answers no selector with a Full"},
		"trusts any selector":         {"answers a foreign selector with a Full"},
		"ignores its context":         {stops},
		"has a bare first send":       {stops},
		"has a bare later send":       {stops},
		"sends late":                  {"sends nothing after returning"},
		"closes the channel":          {"never closes the channel"},
		"runs once":                   {"can run again", missesNone},
		"reuses a buffer":             {"does not touch bytes that it has handed over"},
		"leaks":                       {"leaks no goroutine"},

		"lowers the case of keys":    {delivers},
		"cuts a key at a dot":        {delivers},
		"cuts an item at 64 KB":      {delivers},
		"decodes numbers as float64": {delivers},
		"ignores a lower version":    {delivers},
		"overflows in silence":       {delivers},
		"loses the environment":      {keepsDate},
		"claims to be Firsthand":     {keepsDate},

		"reconnects in silence":                       {reports},
		"confirms through an outage":                  {reports},
		"reconnects in silence, and misses a change":  {missesNone, reports},
		"sends an empty Full when a read fails":       {keepsData},
		"sends an empty Full if its first read fails": {keepsData},
		"marks a passing error Terminal":              {notTerminal},
		"marks a failed first read Terminal":          {notTerminal},

		"dates an old copy as now":     {keepsDate},
		"gives no date":                {keepsDate},
		"gives a None no date":         {keepsDate},
		"sticks to its first date":     {keepsDate},
		"dates its data an hour ahead": {notAhead, keepsDate},
		"gives a None its first date":  {notBack},
		"lets its dates go backwards":  {notBack, keepsDate},
	} {
		t.Run(flaw, func(t *testing.T) {
			o := check(t, flaw)
			assert.ElementsMatch(t, want, o.broken, "%v", o.Err)
		})
	}
}

func TestSomeFlawsNeedNoFurtherHook(t *testing.T) {
	for flaw, want := range map[string][]string{
		"none":                         nil,
		"gives no date":                nil,
		"drops segments":               {delivers},
		"dates its data an hour ahead": {notAhead},
		"lets its dates go backwards":  {notBack},
	} {
		t.Run(flaw, func(t *testing.T) {
			o := check(t, flaw, withFirstHooksOnly)
			assert.Equal(t, want, o.broken, "%v", o.Err)
		})
	}
}

func TestASourceThatDeliversOnce(t *testing.T) {
	for flaw, want := range map[string][]string{
		"none":                                  nil,
		"drops segments":                        {delivers},
		"sends its segments second":             {delivers},
		"has a bare first send":                 {stops},
		"ignores its context":                   {stops},
		"leaks":                                 {"leaks no goroutine"},
		"closes the channel":                    {"never closes the channel"},
		"sends an empty Full when a read fails": {keepsData},
		"marks a passing error Terminal":        {notTerminal},
		"dates an old copy as now":              {keepsDate},
		"gives no date":                         {keepsDate},
		"dates its data an hour ahead":          {notAhead, keepsDate},
		"lets its dates go backwards":           {notBack, keepsDate},
	} {
		t.Run(flaw, func(t *testing.T) {
			o := check(t, flaw, asBackup)
			assert.ElementsMatch(t, want, o.broken, "%v", o.Err)
			if want == nil {
				assert.Empty(t, o.Untried)
			}
		})
	}
	t.Run("is told of OneOff", func(t *testing.T) {
		require.ErrorContains(t, check(t, "none", func(s *logSource, _ *pipelinetest.Fixture) { s.once = true }).Err, "set Fixture.OneOff")
	})
	t.Run("may keep running", func(t *testing.T) {
		require.NoError(t, check(t, "none", func(_ *logSource, f *pipelinetest.Fixture) { f.OneOff = true }).Err)
	})
}

func TestASourceOfFlagsAloneMayOptOutOfSegments(t *testing.T) {
	o := check(t, "drops segments")
	require.ErrorContains(t, o.Err, `the segment "a" is missing`)
	require.ErrorContains(t, o.Err, "set Fixture.FlagsOnly")
	assert.Less(t, o.took, 11*time.Second, "the other checks do not each wait for it")
	assert.Contains(t, o.Untried, "can run again")

	require.NoError(t, check(t, "drops segments", func(_ *logSource, f *pipelinetest.Fixture) { f.FlagsOnly = true }).Err)
}

func TestRulesThatWereNotTriedAreNamed(t *testing.T) {
	o := check(t, "none", withFirstHooksOnly, func(_ *logSource, f *pipelinetest.Fixture) { f.DeleteItem = nil })
	require.NoError(t, o.Err)
	assert.ElementsMatch(t, []string{deletes, missesNone, reports, keepsData, notTerminal, keepsDate}, slices.Collect(maps.Keys(o.Untried)))

	o = check(t, "marks a passing error Terminal", func(_ *logSource, f *pipelinetest.Fixture) { f.SetOutage = func(bool) error { return nil } })
	require.NoError(t, o.Err)
	assert.Contains(t, o.Untried[notTerminal], "could still read")
}

func TestTestSourceLogsWhatWasNotTried(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, pipelinetest.TestSource(func() pipelinetest.Fixture {
			fixture := (&logSource{}).fixture()
			fixture.SetOutage = nil
			return fixture
		}))
	})
	assert.Contains(t, logged.String(), `source "log": rule "marks no passing error Terminal" not tried: the fixture has no SetOutage`)
	assert.Equal(t, 4, strings.Count(logged.String(), "\n"))
}

func TestAFixturesErrorIsReported(t *testing.T) {
	errBroker := errors.New("the broker is down")
	for name, spoil := range map[string]func(*logSource, *pipelinetest.Fixture){
		"PublishAt": func(_ *logSource, f *pipelinetest.Fixture) {
			f.PublishAt = func(pipeline.Item, time.Time) error { return errBroker }
		},
		"DeleteItem": func(_ *logSource, f *pipelinetest.Fixture) {
			f.DeleteItem = func(pipeline.ItemID, int) error { return errBroker }
		},
		"SetOutage": func(_ *logSource, f *pipelinetest.Fixture) { f.SetOutage = func(bool) error { return errBroker } },
	} {
		require.ErrorIs(t, check(t, "none", spoil).Err, errBroker, name)
	}
	require.ErrorContains(t, pipelinetest.TestSource(func() pipelinetest.Fixture { return pipelinetest.Fixture{} }), "needs Source")
}
