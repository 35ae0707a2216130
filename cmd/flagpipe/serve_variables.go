package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
)

const noConfigFile = "flagpipe does not read the Relay Proxy's configuration file. Give its settings as variables, with --from-env"

// ownVariables stand for flags. Any other FLAGPIPE_ name is ignored, since Kubernetes
// sets several for each Service whose name starts with flagpipe.
var ownVariables = []struct {
	name, flag string
	list       bool
}{
	{name: "FLAGPIPE_ADMIN", flag: "admin"},
	{name: "FLAGPIPE_KEY_DIR", flag: "key-dir"},
	{name: "FLAGPIPE_CACHE_DIR", flag: "cache-dir"},
	{name: "FLAGPIPE_OVERRIDES_DIR", flag: "overrides-dir"},
	{name: "FLAGPIPE_PEERS", flag: "peer", list: true},
	{name: "FLAGPIPE_MODE", flag: "mode"},
	{name: "FLAGPIPE_MAX_STREAMS", flag: "max-streams"},
	{name: "FLAGPIPE_DRAIN", flag: "drain"},
}

// fill finds the environments, and with --from-env sets from variables what no flag has set.
func (f *serveFlags) fill(variables proxyenv.Variables) (err error) {
	if !f.fromEnv {
		variables = nil
	}
	if err := f.fillFromOwn(variables); err != nil {
		return err
	}
	if f.keyDir != "" {
		if f.keyFiles, err = keyFilesIn(f.keyDir); err != nil {
			return fmt.Errorf("--key-dir: %w", err)
		}
	}
	f.settings, err = proxyenv.Read(variables, slices.Collect(maps.Keys(f.keyFiles))...)
	if !f.fromEnv {
		return err
	}
	if err := errors.Join(refuseConfigFile(proxyenv.ConfigFile), err); err != nil {
		return err
	}
	f.fillPorts()
	f.fillUpstream()
	return nil
}

func (f *serveFlags) fillFromOwn(variables proxyenv.Variables) error {
	for _, own := range ownVariables {
		if variables[own.name] == "" || f.given(own.flag) {
			continue
		}
		values := []string{variables[own.name]}
		if own.list {
			values = variables.List(own.name)
		}
		for _, value := range values {
			if err := f.sources.set.Set(own.flag, value); err != nil {
				return fmt.Errorf("%s: %w", own.name, err)
			}
		}
	}
	return nil
}

// refuseConfigFile fails if the file is there, since its settings, such as TLS, would be lost in silence.
func refuseConfigFile(path string) error {
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("%s: %s, and remove the file", path, noConfigFile)
}

func (f *serveFlags) fillPorts() {
	if !f.given("listen") {
		f.listen = ":" + strconv.Itoa(f.settings.Port)
	}
	if f.settings.MetricsPort != 0 {
		host, _, _ := net.SplitHostPort(f.listen) // so that --listen can keep both ports on loopback
		f.metrics = net.JoinHostPort(host, strconv.Itoa(f.settings.MetricsPort))
	}
	if !f.given("tls-cert", "tls-key") {
		f.tlsCert, f.tlsKey = f.settings.TLSCert, f.settings.TLSKey
	}
	if !f.given("max-streams") {
		f.maxStreams = math.MaxInt32 // the Relay Proxy has no limit
	}
}

// fillUpstream sends keys and events only where the Relay Proxy would: it streams from
// STREAM_URI, and never polls. BASE_URI is used only if the user also asks for polling.
func (f *serveFlags) fillUpstream() {
	f.eventsOff = f.events() == "" && f.eventsURL == "" && len(f.sources.files) == 0
	sources, o := f.sources, &f.sources.options
	if sources.baseURL != "" {
		return
	}
	o.StreamURL = cmp.Or(o.StreamURL, f.settings.StreamURL)
	if o.StreamURL == "" && o.PollURL == "" {
		o.StreamURL = proxyenv.DefaultStreamURL
	}
	sources.streamOnly = !f.given("mode", "fdv1", "poll-url", "poll-interval")
	if !sources.streamOnly {
		o.PollURL = cmp.Or(o.PollURL, f.settings.PollURL)
	}
}

// keyFilesIn returns each file's path by its name. It skips hidden entries, which a mounted Secret has.
func keyFilesIn(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path, which may be a key given by mistake
	}
	paths := map[string]string{}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() {
			paths[entry.Name()] = filepath.Join(dir, entry.Name())
		}
	}
	if len(paths) == 0 {
		return nil, errors.New("the folder has no key file")
	}
	return paths, nil
}
