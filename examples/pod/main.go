// Command pod is a service wired as docs/sdk.md describes: the official
// SDK on flagpipe, with mounted files, a probe, a status page and Prometheus's
// metrics. It starts during an outage of the embedded server that stands in for
// LaunchDarkly.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
)

const sdkKey = "example-sdk-key"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	server, err := flagtest.NewServer(sdkKey)
	if err != nil {
		return err
	}
	defer server.Close()
	server.Override(flagtest.Override{Status: http.StatusInternalServerError})

	dir, err := os.MkdirTemp("", "pod")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	m, err := mount(dir)
	if err != nil {
		return err
	}

	options := flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL()}
	sdkConfig := ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging()}
	key := m.sdkKey()
	system := ldsdk.Custom(options, m.config)
	client, err := ld.MakeCustomClient(key, system.Configure(sdkConfig), 15*time.Second)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go refreshOnNewKey(ctx, system.Composite(), m.sdkKey, key)

	for _, flag := range []string{"banner", "checkout"} {
		value, err := client.StringVariation(flag, ldcontext.New("ada"), "")
		if err != nil {
			return err
		}
		fmt.Printf("%s is %q\n", flag, value)
	}

	handler, err := adminHandler(system.Composite())
	if err != nil {
		return err
	}
	admin := httptest.NewServer(handler)
	defer admin.Close()
	return errors.Join(show(admin, "/readyz", ""), show(admin, "/metrics", "flagpipe_override_active"))
}

// mount writes the files that Kubernetes would.
func mount(dir string) (mounts, error) {
	in := func(name string) string { return filepath.Join(dir, name) }
	m := mounts{key: in("sdk-key"), defaults: in("flags.json"), overrides: in("overrides.yaml"), cache: in("flags.cache")}
	return m, errors.Join(
		os.WriteFile(m.key, []byte(sdkKey+"\n"), 0o600),
		os.WriteFile(m.defaults, []byte(`{"flagValues": {"banner": "Welcome", "checkout": "new"}}`), 0o600),
		os.WriteFile(m.overrides, []byte("flagValues:\n  checkout: old\n"), 0o600))
}

// show prints the lines of a page that start with prefix.
func show(server *httptest.Server, path, prefix string) error {
	response, err := server.Client().Get(server.URL + path)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, prefix) {
			fmt.Print(path, ": ", line)
		}
	}
	return err
}
