package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/keyfile"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
	"github.com/flagpipe/flagpipe/internal/baseurl"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// Sources say where the flags of one environment come from.
type Sources struct {
	// Options are the preset's, apart from the key, the overrides and the logger.
	Options flagpipe.Options
	// BaseURL stands for each URL that Options lacks.
	BaseURL string
	// StreamOnly keeps the key from every host but the stream's.
	StreamOnly bool
	// SDKKey is used if there is no KeyFile.
	SDKKey, KeyFile string
	// Files, if there are any, are read instead of a server.
	Files []string
	// ReadFilesOnce makes a bad file an error, instead of something to wait out.
	ReadFilesOnce bool
	// Overrides is a flag file to lay over the data. It need not exist.
	Overrides string
	// OverridesStem, if there is no Overrides, is the path of such files without their extension.
	OverridesStem string
}

// URLs returns where to stream and to poll. Empty means LaunchDarkly's host.
// Naming one server and forgetting the other does not send the key there.
func (s Sources) URLs() (stream, poll string) {
	return baseurl.Pair(cmp.Or(s.Options.StreamURL, s.BaseURL), cmp.Or(s.Options.PollURL, s.BaseURL))
}

// Open returns the pipeline, not yet running.
func (s Sources) Open(ctx context.Context, logger *slog.Logger) (*Feed, error) {
	keys, err := s.Keys(ctx)
	if err != nil {
		return nil, err
	}
	cfg, err := s.Config(keys.Upstream, logger)
	if err != nil {
		return nil, err
	}
	return New(cfg, keys)
}

// Keys returns those of KeyFile if there is one, and otherwise SDKKey.
func (s Sources) Keys(ctx context.Context) (*keyfile.Keys, error) {
	if s.KeyFile == "" {
		keys, err := keyfile.Fixed(s.SDKKey)
		if err != nil {
			return nil, usage.Mistake(err)
		}
		return keys, nil
	}
	keys, err := keyfile.Open(ctx, s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("the key file: %w", err)
	}
	return keys, nil
}

// Config describes the pipeline, which asks key for the SDK key.
func (s Sources) Config(key func() string, logger *slog.Logger) (cfg flagpipe.Config, err error) {
	if len(s.Files) > 0 {
		cfg, err = s.fileConfig()
	} else {
		cfg, err = s.serverConfig(key, logger)
	}
	if err != nil {
		return cfg, usage.Mistake(err)
	}
	cfg.Logger = logger
	cfg.Overrides, err = s.overridesSource()
	return cfg, err
}

func (s Sources) fileConfig() (flagpipe.Config, error) {
	source, err := file.New(file.Config{Paths: s.Files})
	if s.ReadFilesOnce {
		return flagpipe.Config{Initializers: []pipeline.Source{source}}, err
	}
	return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, err
}

func (s Sources) serverConfig(key func() string, logger *slog.Logger) (flagpipe.Config, error) {
	if key() == "" {
		return flagpipe.Config{}, errors.New("set LD_SDK_KEY to a server-side SDK key, or give --key-file or --file")
	}
	o := s.Options
	o.SDKKeyFunc, o.Logger = key, logger
	o.StreamURL, o.PollURL = s.URLs()
	if !s.StreamOnly {
		return flagpipe.LaunchDarkly(o)
	}
	o.Mode, o.FDv1 = flagpipe.ModeStreaming, flagpipe.FDv1Stream
	cfg, err := flagpipe.LaunchDarkly(o)
	// The FDv1 stream takes polling's place as the second synchronizer. It also covers a server without FDv2.
	cfg.Synchronizers = append(cfg.Synchronizers, cfg.FDv1...)
	return cfg, err
}
