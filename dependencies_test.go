package flagpipe_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The project is required to be built on these four, so no clean-up may drop one.
func TestRequiredLibrariesAreInUse(t *testing.T) {
	packages := func(args ...string) []string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, args...)...).Output()
		require.NoError(t, err)
		return strings.Fields(string(out))
	}
	assert.Subset(t, packages("."), []string{
		"golang.org/x/sync/errgroup", "github.com/hashicorp/go-retryablehttp", "github.com/cenkalti/backoff/v4",
	})
	assert.Contains(t, packages("-test", "."), "github.com/stretchr/testify/require")
}
