// Package natsfeed forwards to [github.com/flagpipe/flagpipe/natsfeed], which
// new code should import.
package natsfeed

import (
	"context"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Config is [natsfeed.Config].
type Config = natsfeed.Config

// ErrReplaced is [natsfeed.ErrReplaced].
var ErrReplaced = natsfeed.ErrReplaced

// NewSource calls [natsfeed.NewSource].
func NewSource(cfg Config) (pipeline.Source, error) { return natsfeed.NewSource(cfg) }

// Publish calls [natsfeed.Publish].
func Publish(ctx context.Context, cfg Config, upstream *flagpipe.Composite) error {
	return natsfeed.Publish(ctx, cfg, upstream)
}
