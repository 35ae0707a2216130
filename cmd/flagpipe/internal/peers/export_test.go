package peers

import (
	"context"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Resolving makes every name stand for the addresses, as a headless Service's does.
func Resolving(peers pipeline.Source, addresses ...string) pipeline.Source {
	peers.(*source).lookup = func(context.Context, string) ([]string, error) { return addresses, nil }
	return peers
}
