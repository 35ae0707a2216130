package main

import (
	"os"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/transport/file"
)

// mounts are the files that the pod's volumes provide.
type mounts struct {
	key       string // /etc/flags/key/sdk-key
	defaults  string // /etc/flags/defaults/flags.json
	overrides string // /etc/flags/overrides/overrides.yaml
	cache     string // /var/cache/flags/flags.cache
}

func (m mounts) config(options flagpipe.Options) (flagpipe.Config, error) {
	defaults, err := file.New(file.Config{Name: "defaults", Paths: []string{m.defaults}})
	if err != nil {
		return flagpipe.Config{}, err
	}
	options.Overrides, err = file.New(file.Config{Name: "overrides", Paths: []string{m.overrides}, Optional: true})
	if err != nil {
		return flagpipe.Config{}, err
	}
	options.SDKKeyFunc = m.sdkKey
	options.CachePath, options.CacheScope = m.cache, "production"
	cfg, err := flagpipe.LaunchDarkly(options)
	cfg.Initializers = slices.Insert(cfg.Initializers, 0, defaults)
	return cfg, err
}

// sdkKey is empty while the file cannot be read, and flagpipe then keeps the last key.
func (m mounts) sdkKey() string {
	key, _ := os.ReadFile(m.key)
	return strings.TrimSpace(string(key))
}
