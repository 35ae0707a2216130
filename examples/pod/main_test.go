package main

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

const metricsPage = "../../docs/monitoring.md"

func Example() {
	main()
	// Output:
	// banner is "Welcome"
	// checkout is "old"
	// /readyz: ready
	// /metrics: flagpipe_override_active{flagpipe_item_key="checkout",flagpipe_item_kind="flag"} 1
}

func read(t *testing.T, paths ...string) (text string) {
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		text += string(content)
	}
	return text
}

// start runs the pod's pipeline, which has one unparsable item, on a server that takes serverKey.
func start(t *testing.T, serverKey string) (mounts, *flagpipe.Composite) {
	server, err := flagtest.NewServer(serverKey)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	m, err := mount(t.TempDir())
	require.NoError(t, err)
	cfg, err := m.config(flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	flags, err := flagpipe.New(cfg)
	require.NoError(t, err)

	flags.ReportUnparsable(func() []pipeline.ItemID { return []pipeline.ItemID{{Kind: pipeline.KindFlag, Key: "odd"}} })
	stopped := make(chan error)
	go func() { stopped <- flags.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	return m, flags
}

func TestANewKeyIsTriedAtOnce(t *testing.T) {
	t.Parallel()
	m, flags := start(t, "the-new-key")
	go refreshOnNewKey(t.Context(), flags, m.sdkKey, sdkKey)
	testkit.Await(t, "every source to be refused", func() bool { return flags.Status().Ready && flags.Status().Source == "" })
	require.NoError(t, os.WriteFile(m.key, []byte("the-new-key\n"), 0o600))
	testkit.Await(t, "live data", func() bool { return flags.Status().State == flagpipe.Valid })
}

func TestTheDocsAndTheAlertsNameWhatIsScraped(t *testing.T) {
	t.Parallel()
	_, flags := start(t, sdkKey)
	testkit.Await(t, "live data", func() bool { return flags.Status().State == flagpipe.Valid && flags.Status().Overrides.Loaded })
	handler, err := adminHandler(flags)
	require.NoError(t, err)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	names := func(text string) []string { // of metrics and of labels
		found := map[string]bool{}
		for _, name := range regexp.MustCompile(`\bflagpipe_\w+`).FindAllString(text, -1) {
			found[name] = true
		}
		return slices.Sorted(maps.Keys(found))
	}
	scraped := names(response.Body.String())
	ofPipeline, ofRelay, _ := strings.Cut(read(t, metricsPage), "## The relay\n")
	assert.Equal(t, scraped, names(ofPipeline))
	assert.Subset(t, append(scraped, names(ofRelay)...), names(read(t, "../../deploy/alerts.yaml")))
}
