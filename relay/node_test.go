package relay_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// To run this, copy testdata/node/package*.json to a folder, run `npm ci` there,
// and set FLAGPIPE_NODE_SDK to that folder.
func TestTheOfficialNodeSDK(t *testing.T) {
	installed := os.Getenv("FLAGPIPE_NODE_SDK")
	if installed == "" {
		t.Skip("needs FLAGPIPE_NODE_SDK")
	}
	for mode, route := range map[string]string{"fdv1": "/all", "standard": "/sdk/stream", "streamingOnly": "/sdk/stream"} {
		for name, play := range scenes {
			t.Run(mode+"/"+name, func(t *testing.T) {
				t.Parallel()
				f := &fleet{t: t, upstream: newUpstream(t), route: route, tick: 20 * time.Millisecond, keepsFirstBasis: true}
				f.serve = func(h http.Handler) (string, *http.Client) {
					server := httptest.NewServer(h)
					t.Cleanup(server.Close)
					return server.URL, server.Client()
				}
				f.startSDK = func(url string, _ *http.Client) sdk { return startNode(t, installed, url, mode) }
				f.play(play)
			})
		}
	}
}

func startNode(t *testing.T, installed, url, mode string) sdk {
	var stderr testkit.Logs
	node := exec.Command("node", "testdata/node/client.js", url, sdkKey, mode)
	node.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(installed, "node_modules"))
	node.Stderr = &stderr
	in, err := node.StdinPipe()
	require.NoError(t, err)
	out, err := node.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	t.Cleanup(func() {
		_ = node.Process.Kill()
		_ = node.Wait()
	})
	values := bufio.NewScanner(out)
	return func(key string) string {
		_, _ = fmt.Fprintln(in, key) // a failure shows in the next line
		require.True(t, values.Scan(), "node ended: %s", &stderr)
		return values.Text()
	}
}
