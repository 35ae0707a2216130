package outcometest

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
)

// A schedule is a config, and all that the server does to it. In the last phase a
// source in play would be served, though other routes may fail for good.
type schedule struct {
	Mode     flagpipe.Mode
	FDv1     flagpipe.FDv1Mode
	Interval time.Duration
	Phases   []phase
	Last     phase
}

type phase struct {
	Length time.Duration
	// Disturb happens to the streams that are open as it begins.
	Disturb sim.Fault
	TTL     string
	Routes  map[string]answer
}

type answer struct {
	sim.Reply
	// ToSelector, unless zero, is the status for a request that has one.
	ToSelector int
}

func (p phase) reply(r sim.Request) sim.Reply {
	a := p.Routes[r.Route]
	if a.ToSelector != 0 && r.Basis != "" {
		return sim.Reply{Status: a.ToSelector}
	}
	return a.Reply
}

func (a answer) directs() bool {
	return a.Header.Get("X-LD-FD-Fallback") != "" || a.Instead == sim.Goodbye || a.After == sim.Goodbye
}

func (a answer) refuses() bool {
	return a.Status/100 == 4 && !slices.Contains([]int{400, 408, 429}, a.Status)
}

var (
	routes     = []string{sim.Stream, sim.Poll, sim.FDv1Stream, sim.FDv1Poll}
	bodyFaults = []sim.Fault{sim.Stall, sim.Abort, sim.Errors, sim.Noise, sim.Drops, sim.Endless, sim.Dead, sim.Cut, sim.End, sim.Garbage}
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func scheduleOf(seed uint64) schedule {
	g := generator{rand.New(rand.NewPCG(seed, 1))}
	s := schedule{
		Mode:     pick(g, flagpipe.ModeDefault, flagpipe.ModeDefault, flagpipe.ModeStreaming, flagpipe.ModePolling, flagpipe.ModeFDv1),
		FDv1:     pick(g, flagpipe.FDv1Poll, flagpipe.FDv1Stream, flagpipe.FDv1None),
		Interval: pick(g, 30*time.Second, 30*time.Second, 2*time.Minute, 5*time.Minute),
	}
	if s.Mode == flagpipe.ModeFDv1 {
		s.FDv1 = flagpipe.FDv1Stream
	}
	if g.IntN(4) > 0 {
		s.Phases = []phase{{Length: 2 * time.Minute}} // a service that is running
	}
	for range g.IntN(4) {
		s.Phases = append(s.Phases, g.phase())
	}
	s.Last = g.lastPhase(s)
	return s
}

func (g generator) phase() phase {
	p := phase{
		Length:  pick(g, 5*time.Second, 5*time.Second, 2*time.Minute, 2*time.Minute, 2*time.Minute, 15*time.Minute, 15*time.Minute, 70*time.Minute),
		Disturb: pick(g, append(bodyFaults, sim.NoFault, sim.Cut, sim.Goodbye, sim.Goodbye)...),
		TTL:     g.ttl(),
		Routes:  map[string]answer{},
	}
	shared, alike := g.fault(), g.IntN(2) == 0
	for _, route := range routes {
		switch {
		case alike:
			p.Routes[route] = shared
		case g.IntN(4) == 0:
			p.Routes[route] = g.service()
		default:
			p.Routes[route] = g.fault()
		}
	}
	return p
}

// ttl is seldom tiny, since an hour of those takes long to play.
func (g generator) ttl() string {
	if g.IntN(12) == 0 {
		return pick(g, "1", "0.001")
	}
	return pick(g, "8", "60", "60", "600", "3600", "0")
}

// service is an answer that a fresh request gets its data from.
func (g generator) service() answer {
	return pick(g, answer{}, answer{}, answer{},
		answer{Reply: sim.Reply{Delay: 9 * time.Second}},
		answer{Reply: sim.Reply{Transfer: pick(g, 2*time.Second, 11*time.Second, 125*time.Second, 9*time.Minute)}},
		answer{Reply: sim.Reply{After: pick(g, bodyFaults...)}},
		answer{ToSelector: pick(g, 400, 414, 431, 500)},
	)
}

func (g generator) fault() answer {
	status := pick(g, 400, 401, 403, 404, 407, 421, 429, 500, 502, 503)
	return answer{Reply: pick(g,
		sim.Reply{Status: status}, sim.Reply{Status: status},
		sim.Reply{Status: pick(g, 429, 503), Header: http.Header{"Retry-After": {pick(g, "1", "300", "9999")}}},
		sim.Reply{Refuse: true},
		sim.Reply{Delay: sim.Forever},
		sim.Reply{Instead: sim.Beats},
		sim.Reply{Instead: pick(g, bodyFaults...)}, sim.Reply{Instead: pick(g, bodyFaults...)},
		sim.Reply{Instead: sim.Goodbye, TTL: g.ttl()},
		sim.Reply{Status: pick(g, 0, 401, 503), Header: sim.Directive(g.ttl())},
	)}
}

// lastPhase leaves at least one way to the data.
func (g generator) lastPhase(s schedule) phase {
	p := g.phase()
	p.Length = 0
	synchronizers := map[flagpipe.Mode][]string{
		flagpipe.ModeDefault: {sim.Stream, sim.Poll}, flagpipe.ModeStreaming: {sim.Stream},
		flagpipe.ModePolling: {sim.Poll}, flagpipe.ModeFDv1: {sim.FDv1Stream, sim.FDv1Poll},
	}[s.Mode]
	fallback := map[flagpipe.FDv1Mode]string{flagpipe.FDv1Poll: sim.FDv1Poll, flagpipe.FDv1Stream: sim.FDv1Stream}[s.FDv1]
	for route, a := range p.Routes {
		if a.directs() && (fallback == "" || route == sim.FDv1Poll || route == sim.FDv1Stream) {
			p.Routes[route] = answer{Reply: sim.Reply{Status: 503}} // it would keep every source out of play
		}
	}

	served := pick(g, synchronizers...)
	switch choice := g.IntN(6); {
	case choice == 0 && s.Mode == flagpipe.ModeDefault && fallback != "": // a server without FDv2
		for _, route := range routes {
			p.Routes[route] = answer{Reply: sim.Reply{Status: 404}}
		}
		served = sim.FDv1Stream
	case choice == 1 && s.Mode != flagpipe.ModeFDv1 && fallback != "": // a fallback for good
		p.Routes[served] = answer{Reply: sim.Reply{Instead: sim.Goodbye, TTL: pick(g, g.ttl(), "1", "0.001")}}
		served = fallback
	}
	p.Routes[served] = g.service()
	if served != fallback && s.Mode != flagpipe.ModeFDv1 && (p.Routes[sim.Stream].directs() || p.Routes[sim.Poll].directs()) {
		p.Routes[fallback] = g.service()
	}
	return p
}

// has reports whether any answer of the schedule is such.
func (s schedule) has(such func(answer) bool) bool {
	return slices.ContainsFunc(append(slices.Clone(s.Phases), s.Last), func(p phase) bool {
		return such(answer{Reply: sim.Reply{After: p.Disturb}}) ||
			slices.ContainsFunc(routes, func(route string) bool { return such(p.Routes[route]) })
	})
}
