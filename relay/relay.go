package relay

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/internal/redact"
)

const (
	defaultMaxStreams = 10_000
	// defaultHeartbeatInterval is well inside the 60 s after which balancers close an idle connection.
	defaultHeartbeatInterval = 15 * time.Second
)

// Config configures a [Handler]. Only SDKKeys is required. Printed or logged,
// it shows no secret.
type Config struct {
	// SDKKeys are the keys that clients may use. The first goes upstream with
	// their events; if it is refused there, the one with which the pipeline gets
	// its flags does. Space around each is trimmed.
	SDKKeys []string
	// EventsURL is the base URL that the SDKs' events are forwarded to. If it is
	// empty they are accepted and discarded.
	EventsURL string
	// EventsTransport carries the events. The default is a copy of
	// [http.DefaultTransport]. Do not share it with the pipeline: the relay closes
	// a connection on which a post has had no answer.
	EventsTransport http.RoundTripper
	// MaxStreams is how many streams may be open at once. Default 10,000.
	MaxStreams int
	// HeartbeatInterval is how often every stream is sent a comment. Default 15s.
	// SDKs give up a stream that has been silent for five minutes.
	HeartbeatInterval time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Format implements [fmt.Formatter], leaving out the secrets.
func (c Config) Format(f fmt.State, _ rune) {
	keys := make([]string, len(c.SDKKeys))
	for i, key := range c.SDKKeys {
		keys[i] = redact.Key(key)
	}
	_, _ = fmt.Fprintf(f, "{SDKKeys:[%s] EventsURL:%s MaxStreams:%d HeartbeatInterval:%v}",
		strings.Join(keys, " "), redact.URL(c.EventsURL), c.MaxStreams, c.HeartbeatInterval)
}

// LogValue implements [slog.LogValuer], leaving out the secrets.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// A Handler is the relay. Its methods are safe for concurrent use.
type Handler struct {
	composite *flagpipe.Composite
	routes    *http.ServeMux
	logger    *slog.Logger
	logLimit  loglimit.Limiter

	heartbeatInterval time.Duration
	eventsHost        *eventsHost // nil if events are discarded
	eventQueue        *eventQueue

	started   atomic.Bool
	view      atomic.Pointer[view] // nil while there is nothing to serve
	keys      atomic.Pointer[keyring]
	screen    *screen
	streams   streamSet
	sightings sightings
	peerBody  peerBody
	counters  counters
}

// New returns a relay of c's data. It answers 503 until [Handler.Run] has seen
// c become Ready.
func New(c *flagpipe.Composite, cfg Config) (*Handler, error) {
	switch {
	case c == nil:
		return nil, errors.New("relay: the Composite is nil")
	case cfg.MaxStreams < 0:
		return nil, errors.New("relay: MaxStreams is negative")
	case cfg.HeartbeatInterval < 0:
		return nil, errors.New("relay: HeartbeatInterval is negative")
	}
	h := &Handler{
		composite: c,
		logger:    cmp.Or(cfg.Logger, slog.Default()),
		streams:   streamSet{limit: cmp.Or(cfg.MaxStreams, defaultMaxStreams), open: map[*stream]struct{}{}},

		heartbeatInterval: cmp.Or(cfg.HeartbeatInterval, defaultHeartbeatInterval),
		eventQueue:        newEventQueue(),
		screen:            newScreen(),
	}
	if err := h.SetSDKKeys(cfg.SDKKeys); err != nil {
		return nil, err
	}
	if cfg.EventsURL != "" {
		var err error
		if h.eventsHost, err = newEventsHost(cfg); err != nil {
			return nil, err
		}
	}
	c.SetParser(h.screen.parse)
	h.routes = h.newRoutes()
	return h, nil
}

// ServeHTTP serves the SDKs' routes. It sets its own write deadlines, so any
// ResponseWriter wrapped around the server's must work with [http.ResponseController].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case h.keys.Load().accepts(keyOf(r)):
		h.routes.ServeHTTP(w, r)
	case hasRoute(r):
		h.refuse(w, r, wrongKey)
	default:
		http.NotFound(w, r)
	}
}
