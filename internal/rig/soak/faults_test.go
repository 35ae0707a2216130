package soak

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/flagpipe/flagpipe/flagtest"
)

const faultEvery = 100 * time.Millisecond

// injectFaults deals faults until ctx ends. It deals from a shuffled deck, so
// that even the rarest comes up in each quarter of a minute or so.
func injectFaults(ctx context.Context, s *server, paths []*path) {
	flags := s.flags()
	strike := func(harm func(*link)) func() {
		return func() {
			for _, p := range paths {
				p.strike(harm)
			}
		}
	}
	answer := func(times int, o flagtest.Override) {
		o.Times = times
		flags.Override(o)
	}
	status5xx := func() int { return []int{500, 502, 503, 504}[rand.N(4)] }
	shortDirective := func() http.Header { return flagtest.DirectiveHeader(strconv.Itoa(1 + rand.N(3))) }
	cards := func(n int, fault func()) []func() { return slices.Repeat([]func(){fault}, n) }

	deck := slices.Concat(
		cards(30, strike((*link).reset)),
		cards(15, strike((*link).stall)),
		cards(30, strike((*link).cut)),
		cards(3, strike((*link).die)),
		cards(15, func() { answer(20, flagtest.Override{Status: status5xx()}) }),
		cards(5, func() {
			answer(5, flagtest.Override{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"2"}}})
		}),
		cards(3, func() { answer(3, flagtest.Override{Hang: true}) }),
		cards(10, func() { answer(5, flagtest.Override{Header: shortDirective()}) }),
		cards(5, func() { answer(5, flagtest.Override{Status: status5xx(), Header: shortDirective()}) }),
		cards(1, func() { flags.FallBack(time.Second + rand.N(2*time.Second)) }),
		cards(1, func() { // an outage of the streams, long enough for a failover
			flags.Override(flagtest.Override{Status: status5xx()}, flagtest.Stream, flagtest.FDv1Stream)
			flags.Drop()
			time.Sleep(failoverAfter + time.Second)
			flags.Restore()
		}),
	)

	s.cutting.Store(true)
	dealt := 0
	every(ctx, faultEvery, func() {
		if dealt%len(deck) == 0 {
			rand.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		deck[dealt%len(deck)]()
		dealt++
	})
	s.cutting.Store(false)
	flags.Restore()

	// Nothing later can free these pipelines: each must find out by itself.
	for range 10 {
		strike((*link).die)()
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
		}
	}
}
