package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/server"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
)

// serveFlags are the command line, with the gaps filled from variables if --from-env is given.
type serveFlags struct {
	// Config has what a flag sets directly. The method config adds the rest.
	server.Config
	sources  *sourceFlags
	eventsTo string // a URL, or none
	redis    redisFlags
	fromEnv  bool

	// keyFiles has the files in KeyDir, by the environment's name.
	keyFiles map[string]string
	// settings has the environments that have names, and the settings that no flag sets.
	settings  proxyenv.Settings
	variables proxyenv.Variables // nil without --from-env
}

func parseServeFlags(args []string, env environment) (*serveFlags, error) {
	const folderHint = "name a folder"
	set := flag.NewFlagSet("serve", flag.ContinueOnError)
	f := &serveFlags{sources: addSourceFlags(set, env)}
	set.BoolVar(&f.fromEnv, "from-env", false, "also read the Relay Proxy's environment variables, and the FLAGPIPE_ ones")
	addressVar(set, &f.Listen, "listen", "127.0.0.1:8030", "the `address` for SDKs; with no host, as in :8030, every interface")
	addressVar(set, &f.Admin, "admin", "", "serve /readyz, /flagz and /metrics at this `address`, with no key and no TLS")
	nonEmptyVar(set, &f.TLSCert, "tls-cert", "name a file", "serve SDKs over TLS, with the PEM certificates in this `file`")
	nonEmptyVar(set, &f.TLSKey, "tls-key", "name a file", "the `file` with the certificate's private key")
	nonEmptyVar(set, &f.eventsTo, "events-url", "give a URL, or none",
		"the `URL` to forward events to, or none to discard them (default: the server's; none with --file)")
	nonEmptyVar(set, &f.KeyDir, "key-dir", folderHint, "serve an environment for each key file in this `folder`, named after the file")
	nonEmptyVar(set, &f.CacheDir, "cache-dir", folderHint, "keep each environment's last known flags in this `folder`, as NAME.cache")
	nonEmptyVar(set, &f.OverridesDir, "overrides-dir", folderHint, "take each environment's overrides from NAME.yaml, .yml and .json in this `folder`")
	set.Func("peer", "in an outage, ask the replicas at this `URL` for newer flags (repeatable)", func(url string) error {
		f.Peers = append(f.Peers, url)
		return nil
	})
	f.redis.add(set)
	set.IntVar(&f.MaxStreams, "max-streams", 10_000, "refuse an environment's streams past this `number`")
	durationVar(set, &f.Drain, "drain", 5*time.Second, "on SIGTERM, end the streams spread over this `time`")

	if slices.ContainsFunc(args, configFlag.MatchString) {
		return nil, usage.Mistake(errors.New("--config: " + noConfigFile))
	}
	if err := parse(set, args, env); err != nil {
		return nil, err
	}
	if err := f.fill(proxyenv.Parse(env.variables)); err != nil {
		return nil, usage.Mistake(err)
	}
	if err := cmp.Or(f.fillRedis(), f.check()); err != nil {
		return nil, usage.Mistake(err)
	}
	return f, nil
}

var configFlag = regexp.MustCompile(`^--?config(=|$)`)

var (
	flagsOfOneEnvironment = []string{"key-file", "cache", "cache-scope", "overrides"}
	errOneEnvironment     = errors.New("--key-file, --cache, --cache-scope and --overrides are for one environment: " +
		"for several, give --key-dir, --cache-dir and --overrides-dir")
)

func (f *serveFlags) check() error {
	named := len(f.settings.Environments)
	switch {
	case (f.TLSCert == "") != (f.TLSKey == ""):
		return errors.New("give both --tls-cert and --tls-key, or neither")
	case f.TLSCert != "" && slices.ContainsFunc(f.Peers, func(url string) bool { return strings.HasPrefix(strings.ToLower(url), "http:") }):
		return errors.New("--peer (FLAGPIPE_PEERS): with TLS on, give peers as https://, since they are sent the SDK key")
	case f.MaxStreams < 1:
		return errors.New("--max-streams must be at least 1")
	case f.Drain < 0:
		return errors.New("--drain must not be negative")
	case named > 1 && f.given(flagsOfOneEnvironment...):
		return errOneEnvironment
	}
	return nil
}

// checkKey fails if clients would have no key to give.
func (f *serveFlags) checkKey() error {
	switch {
	case len(f.settings.Environments) > 0 || f.sources.KeyFile != "" || strings.TrimSpace(f.sources.SDKKey) != "":
	case f.fromEnv:
		return usage.Mistake(errors.New("there is no environment: set LD_ENV_name to a server-side SDK key, or FLAGPIPE_KEY_DIR to a folder of key files"))
	case len(f.sources.Files) > 0:
		return usage.Mistake(errors.New("clients need a key with --file too: set LD_SDK_KEY to any text, or give --key-file"))
	}
	return nil
}

// given reports whether any of the flags has been set.
func (f *serveFlags) given(names ...string) (found bool) {
	f.sources.set.Visit(func(each *flag.Flag) { found = found || slices.Contains(names, each.Name) })
	return found
}

// addressVar refuses an empty address, which would listen on every interface.
func addressVar(set *flag.FlagSet, address *string, name, value, help string) {
	*address = value
	set.Func(name, help, func(text string) error {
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
	case f.eventsTo == "none", f.eventsTo == "" && len(f.sources.Files) > 0:
		return ""
	case f.eventsTo != "":
		return f.eventsTo
	case f.fromEnv:
		return f.settings.EventsURL
	}
	return f.sources.EventsURL()
}
