package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe/internal/baseurl"
)

type serveFlags struct {
	sources         *sourceFlags
	listen, admin   string
	tlsCert, tlsKey string
	eventsURL       string
	maxStreams      int
	drain           time.Duration
}

func parseServeFlags(args []string, env environment) (*serveFlags, error) {
	set := flag.NewFlagSet("serve", flag.ContinueOnError)
	f := &serveFlags{sources: addSourceFlags(set)}
	addressVar(set, &f.listen, "listen", "127.0.0.1:8030", "the `address` for SDKs; with no host, as in :8030, every interface")
	addressVar(set, &f.admin, "admin", "", "serve /readyz, /flagz and /metrics at this `address`, with no key and no TLS")
	nonEmptyVar(set, &f.tlsCert, "tls-cert", "name a file", "serve SDKs over TLS, with the PEM certificates in this `file`")
	nonEmptyVar(set, &f.tlsKey, "tls-key", "name a file", "the `file` with the certificate's private key")
	nonEmptyVar(set, &f.eventsURL, "events-url", "give a URL, or none",
		"the `URL` to forward events to, or none to discard them (default: the server's; none with --file)")
	set.IntVar(&f.maxStreams, "max-streams", 10_000, "refuse streams past this `number`")
	durationVar(set, &f.drain, "drain", 5*time.Second, "on SIGTERM, end the streams spread over this `time`")
	if err := parse(set, args, env); err != nil {
		return nil, err
	}
	switch {
	case (f.tlsCert == "") != (f.tlsKey == ""):
		return nil, usageError{errors.New("give both --tls-cert and --tls-key, or neither")}
	case f.maxStreams < 1:
		return nil, usageError{errors.New("--max-streams must be at least 1")}
	case f.drain < 0:
		return nil, usageError{errors.New("--drain must not be negative")}
	}
	return f, nil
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
	}
	_, poll := f.sources.urls()
	return baseurl.Events(poll)
}

// newEventsTransport keeps more than the default two connections, since a whole fleet posts through it.
func newEventsTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	return transport
}

// logger leaves nothing out, since serve prints no timeline.
func (f *serveFlags) logger(env environment) *slog.Logger {
	level := slog.LevelInfo
	if f.sources.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(env.stderr, &slog.HandlerOptions{Level: level}))
}
