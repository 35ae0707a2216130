package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/keyfile"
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
	f.variables = variables
	if err := f.fillFromOwn(variables); err != nil {
		return err
	}
	if f.KeyDir != "" {
		if f.keyFiles, err = keyfile.InFolder(f.KeyDir); err != nil {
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
		f.Listen, f.ListenSetting = ":"+strconv.Itoa(f.settings.Port), "PORT"
	}
	if f.settings.MetricsPort != 0 {
		host, _, _ := net.SplitHostPort(f.Listen) // so that --listen can keep both ports on loopback
		f.Metrics = net.JoinHostPort(host, strconv.Itoa(f.settings.MetricsPort))
	}
	if !f.given("tls-cert", "tls-key") {
		f.TLSCert, f.TLSKey = f.settings.TLSCert, f.settings.TLSKey
	}
	if !f.given("drain") {
		f.Drain = min(f.Drain, f.settings.MaxDrain)
	}
	if !f.given("max-streams") {
		f.MaxStreams = math.MaxInt32 // the Relay Proxy has no limit
	}
}

// fillUpstream sends keys and events only where the Relay Proxy would: it streams from
// STREAM_URI, and never polls. BASE_URI is used only if the user also asks for polling.
func (f *serveFlags) fillUpstream() {
	f.RefuseEvents = f.events() == "" && f.eventsTo == "" && len(f.sources.Files) == 0
	f.FilterEventHeaders = true
	sources, o := f.sources, &f.sources.Options
	sources.SDKKey = "" // the Relay Proxy does not read LD_SDK_KEY
	if sources.BaseURL != "" {
		return
	}
	o.StreamURL = cmp.Or(o.StreamURL, f.settings.StreamURL)
	if o.StreamURL == "" && o.PollURL == "" {
		o.StreamURL = proxyenv.DefaultStreamURL
	}
	sources.StreamOnly = !f.given("mode", "fdv1", "poll-url", "poll-interval")
	if !sources.StreamOnly {
		o.PollURL = cmp.Or(o.PollURL, f.settings.PollURL)
	}
}
