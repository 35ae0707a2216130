package flagpipe_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
	"github.com/flagpipe/flagpipe/pipeline"
)

var modes = []flagpipe.Mode{flagpipe.ModeDefault, flagpipe.ModeStreaming, flagpipe.ModePolling, flagpipe.ModeFDv1}

// A served scene runs the preset, with its real sources, against an in-memory server.
type served struct {
	*scene
	server *sim.Server
}

type answers = func(sim.Request) sim.Reply

func always(reply sim.Reply) answers { return func(sim.Request) sim.Reply { return reply } }

// on answers the given routes so, and serves the others.
func on(reply sim.Reply, routes ...string) answers {
	return func(r sim.Request) sim.Reply {
		if slices.Contains(routes, r.Route) {
			return reply
		}
		return sim.Reply{}
	}
}

var healthy = always(sim.Reply{})

func serve(t *testing.T, options flagpipe.Options, answer answers, adjust ...func(*config)) served {
	server := sim.New()
	server.Answer(answer)
	if options.SDKKey == "" {
		options.SDKKey = sdkKey
	}
	options.StreamURL, options.PollURL, options.Client = sim.URL, sim.URL, server.Client()
	cfg, err := flagpipe.LaunchDarkly(options)
	require.NoError(t, err)
	for _, change := range adjust {
		change(&cfg)
	}
	return served{play(t, cfg), server}
}

func (s served) version() int {
	item, _ := s.Snapshot().Get(pipeline.KindFlag, sim.Flag)
	return item.Version
}

// requests returns those on the given routes, or on all, from a time on.
func (s served) requests(from time.Duration, routes ...string) []sim.Request {
	return slices.DeleteFunc(s.server.Requests(), func(r sim.Request) bool {
		return r.At.Sub(s.began) < from || len(routes) > 0 && !slices.Contains(routes, r.Route)
	})
}

func gaps(requests []sim.Request) (gaps []time.Duration) {
	for i := 1; i < len(requests); i++ {
		gaps = append(gaps, requests[i].At.Sub(requests[i-1].At))
	}
	return gaps
}

func bases(requests []sim.Request) (bases []string) {
	for _, r := range requests {
		bases = append(bases, r.Basis)
	}
	return bases
}
