package main

import (
	"slices"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/transport/file"
)

// mounts are the files that the pod's volumes provide.
type mounts struct {
	cache    string // /var/cache/flags/flags.cache
	defaults string // /etc/flags/defaults/flags.json
}

// config is the preset, with the mounted defaults before its other initializers.
func (m mounts) config(options flagpipe.Options) (flagpipe.Config, error) {
	defaults, err := file.New(file.Config{Name: "defaults", Paths: []string{m.defaults}})
	if err != nil {
		return flagpipe.Config{}, err
	}
	options.CachePath = m.cache
	cfg, err := flagpipe.LaunchDarkly(options)
	cfg.Initializers = slices.Insert(cfg.Initializers, 0, defaults)
	return cfg, err
}
