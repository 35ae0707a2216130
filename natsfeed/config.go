package natsfeed

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Config says where a feed is. The publisher and its followers can share one.
// Only URL is required. Printed or logged, a Config shows no credentials.
type Config struct {
	// URL is a NATS URL with its scheme, or several separated by commas.
	URL string
	// Options add credentials, TLS and the like. Those for dialling, reconnecting
	// and error handlers are overridden.
	Options []nats.Option
	// Stream names the JetStream stream: one for each environment. Default "flags".
	Stream string
	// Replicas is how many servers hold the stream, if the publisher has to
	// create it. Default 1.
	Replicas int
	// MaxBytes is the stream's max_bytes, if the publisher has to create it. Allow
	// six times the data. By default there is none, unless the account requires
	// one: then it is 256 MiB, halved until the account allows it.
	MaxBytes int64
	// Heartbeat is how often the publisher beats while nothing changes, and so the
	// longest that a new follower waits before it reads. Default 1s.
	Heartbeat time.Duration
	// DeadAfter is how long a follower goes without a beat before it reports an
	// interruption. Default five heartbeats.
	DeadAfter time.Duration
	// Logger is the publisher's. Default [slog.Default].
	Logger *slog.Logger
}

// Format implements [fmt.Formatter], leaving out the credentials.
func (c Config) Format(f fmt.State, _ rune) {
	hosts, _ := hostsOf(c.URL)
	_, _ = fmt.Fprintf(f, "{Hosts:%v Stream:%s Replicas:%d MaxBytes:%d Heartbeat:%v DeadAfter:%v}",
		hosts, c.Stream, c.Replicas, c.MaxBytes, c.Heartbeat, c.DeadAfter)
}

// LogValue implements [slog.LogValuer], leaving out the credentials.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// subjectToken matches what is safe between two dots of a subject.
var subjectToken = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// resolve fills in the defaults, and checks the result.
func (c Config) resolve() (Config, error) {
	c.Options = slices.Clone(c.Options)
	c.Stream = cmp.Or(c.Stream, "flags")
	c.Heartbeat = cmp.Or(c.Heartbeat, time.Second)
	c.DeadAfter = cmp.Or(c.DeadAfter, 5*c.Heartbeat)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	_, err := hostsOf(c.URL)
	switch {
	case err != nil:
		return c, fmt.Errorf("natsfeed: %w", err)
	case !subjectToken.MatchString(c.Stream):
		return c, fmt.Errorf("natsfeed: the stream name %q is not 1 to 64 letters, digits, - or _", c.Stream)
	case c.Replicas < 0 || c.MaxBytes < 0 || c.Heartbeat < 0:
		return c, errors.New("natsfeed: Replicas, MaxBytes or Heartbeat is negative")
	case c.DeadAfter <= c.Heartbeat:
		return c, fmt.Errorf("natsfeed: DeadAfter (%v) must be longer than Heartbeat (%v)", c.DeadAfter, c.Heartbeat)
	}
	return c, nil
}

// hostsOf checks the URLs before the NATS client sees them. The client quotes
// one that it cannot parse, and would take the start of a password with a bare
// comma or slash for an address, and name that in its error.
func hostsOf(urls string) ([]string, error) {
	var hosts []string
	for raw := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(strings.TrimSpace(raw))
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) ||
			strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return nil, errors.New("a NATS URL must look like nats://[user:password@]host[:port], " +
				"with any punctuation in the password percent-encoded")
		}
		hosts = append(hosts, u.Host)
	}
	return hosts, nil
}
