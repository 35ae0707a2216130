package flagpipe

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Mode chooses the preset's initializers and synchronizers.
type Mode string

// The modes. The empty Mode is ModeDefault.
const (
	// ModeDefault starts with a poll, then streams, and fails over to polling. If the
	// server has no FDv2, it streams FDv1.
	ModeDefault Mode = "default"
	// ModeStreaming only streams.
	ModeStreaming Mode = "streaming"
	// ModePolling only polls.
	ModePolling Mode = "polling"
	// ModeFDv1 never tries FDv2. It streams FDv1, and fails over to FDv1 polling.
	ModeFDv1 Mode = "fdv1"
)

// FDv1Mode chooses what the preset runs during a fallback.
type FDv1Mode string

// The FDv1 modes. The empty FDv1Mode is FDv1Poll.
const (
	FDv1Poll   FDv1Mode = "poll"
	FDv1Stream FDv1Mode = "stream"
	// FDv1None runs nothing, and serves the data held until the TTL is up.
	FDv1None FDv1Mode = "none"
)

// Options configure the [LaunchDarkly] preset. Only a key is required.
// Printed or logged, Options show no secret.
type Options struct {
	// SDKKey is a server-side SDK key. Space around it is trimmed.
	SDKKey string
	// SDKKeyFunc, if set, is asked for the key at each request; see
	// [transport.Keyring]. Call [Composite.Refresh] when its answer has changed.
	SDKKeyFunc func() string `json:"-"`
	// StreamURL and PollURL are base URLs, which may have a path and a query.
	// If only one is set, it serves for both. The default is LaunchDarkly's own hosts.
	StreamURL, PollURL string
	// CachePath is a file that keeps the last known flags; see [Cache].
	CachePath string
	// CacheScope names the environment, in the key's place, so that the cache also
	// opens with a new key. By default it belongs to the key that last brought data.
	CacheScope string
	// Overrides is [Config.Overrides].
	Overrides pipeline.Source
	// Mode chooses the initializers and the synchronizers.
	Mode Mode
	// FDv1 chooses what runs during a fallback. ModeFDv1 has no fallbacks, and refuses FDv1None.
	FDv1 FDv1Mode
	// PollInterval defaults to 30s, the least allowed against LaunchDarkly's hosts.
	PollInterval time.Duration
	// IdleTimeout is how long a stream may be silent. Default 5m.
	IdleTimeout time.Duration
	// HeaderTimeout is the wait to connect and get a response's headers. Default 10s.
	// A longer one raises [Config.StartTimeout] with it.
	HeaderTimeout time.Duration
	// Client and Header are used for every request; see [transport.Endpoint].
	Client *http.Client
	Header http.Header
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Format implements [fmt.Formatter], leaving out the secrets.
func (o Options) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{SDKKey:%s StreamURL:%s PollURL:%s CachePath:%s Mode:%s FDv1:%s PollInterval:%v IdleTimeout:%v Header:%s}",
		redact.Key(o.SDKKey), redact.URL(o.StreamURL), redact.URL(o.PollURL), o.CachePath,
		o.Mode, o.FDv1, o.PollInterval, o.IdleTimeout, redact.Header(o.Header))
}

// LogValue implements [slog.LogValuer], leaving out the secrets.
func (o Options) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(o)) }
