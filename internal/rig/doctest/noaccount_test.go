package doctest

import (
	"errors"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// noNetwork fails the test at any request, and opens no connection.
type noNetwork struct{ t *testing.T }

func (n noNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	n.t.Errorf("a request was made to %s", r.URL)
	return nil, errors.New("there is no network")
}

func clientWithNoAccount(t *testing.T) *ld.LDClient {
	system := ldsdk.Custom(flagpipe.Options{}, func(flagpipe.Options) (flagpipe.Config, error) {
		source, err := file.New(file.Config{Paths: []string{"flags.yaml"}})
		return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, err
	})
	config := ld.Config{
		HTTP: ldcomponents.HTTPConfiguration().HTTPClientFactory(func() *http.Client { return &http.Client{Transport: noNetwork{t}} }),
	}
	client, err := ld.MakeCustomClient("", system.Configure(config), 5*time.Second)
	require.NoError(t, err)
	return client
}

func TestTheGuideToUseWithNoAccount(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		save := func(content string) { require.NoError(t, os.WriteFile("flags.yaml", []byte(content), 0o600)) }
		save("flagValues: {new-checkout: true}")
		client := clientWithNoAccount(t)
		serves := func(want bool) {
			t.Helper()
			got, err := client.BoolVariation("new-checkout", ldcontext.New("user"), !want)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		serves(true)

		save("flagValues: {new-checkout: false}")
		time.Sleep(2 * time.Second)
		synctest.Wait()
		serves(false)

		save("flagValues: {new-checkout: tr")
		time.Sleep(time.Hour) // past the SDK's first events and diagnostics
		serves(false)
		require.NoError(t, client.Close())
	})
}
