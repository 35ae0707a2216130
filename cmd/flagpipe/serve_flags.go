package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
	"github.com/flagpipe/flagpipe/internal/baseurl"
)

// serveFlags are the command line, with the gaps filled from variables if --from-env is given.
type serveFlags struct {
	sources                        *sourceFlags
	listen, admin                  string
	metrics                        string // the address of a port that has only /metrics, if any
	tlsCert, tlsKey                string
	eventsURL                      string
	keyDir, cacheDir, overridesDir string
	peers                          []string
	maxStreams                     int
	drain                          time.Duration
	fromEnv                        bool

	// keyFiles has the files in keyDir, by the environment's name.
	keyFiles map[string]string
	// settings has the environments that have names, and the settings that no flag sets.
	settings proxyenv.Settings
	// eventsOff refuses posts of events, as the Relay Proxy does without USE_EVENTS.
	eventsOff bool
}

func parseServeFlags(args []string, env environment) (*serveFlags, error) {
	const folderHint = "name a folder"
	set := flag.NewFlagSet("serve", flag.ContinueOnError)
	f := &serveFlags{sources: addSourceFlags(set)}
	set.BoolVar(&f.fromEnv, "from-env", false, "also read the Relay Proxy's environment variables, and the FLAGPIPE_ ones")
	addressVar(set, &f.listen, "listen", "127.0.0.1:8030", "the `address` for SDKs; with no host, as in :8030, every interface")
	addressVar(set, &f.admin, "admin", "", "serve /readyz, /flagz and /metrics at this `address`, with no key and no TLS")
	nonEmptyVar(set, &f.tlsCert, "tls-cert", "name a file", "serve SDKs over TLS, with the PEM certificates in this `file`")
	nonEmptyVar(set, &f.tlsKey, "tls-key", "name a file", "the `file` with the certificate's private key")
	nonEmptyVar(set, &f.eventsURL, "events-url", "give a URL, or none",
		"the `URL` to forward events to, or none to discard them (default: the server's; none with --file)")
	nonEmptyVar(set, &f.keyDir, "key-dir", folderHint, "serve an environment for each key file in this `folder`, named after the file")
	nonEmptyVar(set, &f.cacheDir, "cache-dir", folderHint, "keep each environment's last known flags in this `folder`, as NAME.cache")
	nonEmptyVar(set, &f.overridesDir, "overrides-dir", folderHint, "take each environment's overrides from NAME.yaml in this `folder`")
	set.Func("peer", "in an outage, ask the replicas at this `URL` for newer flags (repeatable)", func(url string) error {
		f.peers = append(f.peers, url)
		return nil
	})
	set.IntVar(&f.maxStreams, "max-streams", 10_000, "refuse an environment's streams past this `number`")
	durationVar(set, &f.drain, "drain", 5*time.Second, "on SIGTERM, end the streams spread over this `time`")

	if slices.ContainsFunc(args, configFlag.MatchString) {
		return nil, usageError{errors.New("--config: " + noConfigFile)}
	}
	if err := parse(set, args, env); err != nil {
		return nil, err
	}
	if err := f.fill(proxyenv.Parse(env.variables)); err != nil {
		return nil, usageError{err}
	}
	if err := f.check(); err != nil {
		return nil, usageError{err}
	}
	return f, nil
}

var configFlag = regexp.MustCompile(`^--?config(=|$)`)

func (f *serveFlags) check() error {
	named := len(f.settings.Environments)
	switch {
	case (f.tlsCert == "") != (f.tlsKey == ""):
		return errors.New("give both --tls-cert and --tls-key, or neither")
	case f.tlsCert != "" && slices.ContainsFunc(f.peers, func(url string) bool { return strings.HasPrefix(strings.ToLower(url), "http:") }):
		return errors.New("--peer (FLAGPIPE_PEERS): with TLS on, give peers as https://, since they are sent the SDK key")
	case f.maxStreams < 1:
		return errors.New("--max-streams must be at least 1")
	case f.drain < 0:
		return errors.New("--drain must not be negative")
	case named > 1 && f.given("key-file", "cache", "cache-scope", "overrides"):
		return errors.New("--key-file, --cache, --cache-scope and --overrides are for one environment: " +
			"for several, give --key-dir, --cache-dir and --overrides-dir")
	}
	return nil
}

// given reports whether any of the flags has been set.
func (f *serveFlags) given(names ...string) (found bool) {
	f.sources.set.Visit(func(each *flag.Flag) { found = found || slices.Contains(names, each.Name) })
	return found
}

// addressVar refuses an empty address, which would listen on every interface.
func addressVar(set *flag.FlagSet, address *string, name, value, usage string) {
	*address = value
	set.Func(name, usage, func(text string) error {
		if _, port, err := net.SplitHostPort(text); err != nil || port == "" {
			return fmt.Errorf("write %s as host:port, as in 127.0.0.1:8030", dashed(name))
		}
		*address = text
		return nil
	})
	set.Lookup(name).DefValue = value
}

// events returns where events go, or "" if nowhere.
func (f *serveFlags) events() string {
	switch {
	case f.eventsURL == "none", f.eventsURL == "" && len(f.sources.files) > 0:
		return ""
	case f.eventsURL != "":
		return f.eventsURL
	case f.fromEnv:
		return f.settings.EventsURL
	}
	_, poll := f.sources.urls()
	return baseurl.Events(poll)
}

// listenSetting names what chose the SDKs' port.
func (f *serveFlags) listenSetting() string {
	if f.fromEnv && !f.given("listen") {
		return "PORT"
	}
	return "--listen"
}
