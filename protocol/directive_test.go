package protocol_test

import (
	"encoding/json"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

func headerDirective(fallback, ttl string) *pipeline.Directive {
	return protocol.HeaderDirective(http.Header{"X-Ld-Fd-Fallback": {fallback}, "X-Ld-Fd-Fallback-Ttl": {ttl}})
}

func TestHeaderDirective(t *testing.T) {
	for _, fallback := range []string{"", "false", "1", "true, false"} {
		assert.Nil(t, headerDirective(fallback, "60"), fallback)
	}
	for ttl, want := range map[string]time.Duration{
		"1": time.Second, "500": 500 * time.Second, "3601": 3601 * time.Second, "-5": -5 * time.Second,
		"": 0, "abc": 0, "1.5": 0, "60s": 0,
		"18446744074": 0, "-18446744073": 0, "99999999999999999999": 0, // each would wrap round
	} {
		assert.Equal(t, &pipeline.Directive{TTL: want}, headerDirective("TrUe", " "+ttl), ttl)
	}
}

// A TTL in the range that the loop obeys comes out exactly when the text, read
// with unlimited precision, is in that range.
func FuzzDirective(f *testing.F) {
	for _, ttl := range []string{"1", "3600", "3601", "-5", "abc", "0.5", "1e3", "18446744074", "null", `"60"`, "+7", "1e-99"} {
		f.Add(ttl)
	}
	obeyed := func(d *pipeline.Directive) float64 {
		if d == nil || d.TTL <= 0 || d.TTL > time.Hour {
			return 0
		}
		return d.TTL.Seconds()
	}
	f.Fuzz(func(t *testing.T, ttl string) {
		var want float64
		if n, ok := new(big.Int).SetString(strings.TrimSpace(ttl), 10); ok && n.Sign() > 0 && n.Cmp(big.NewInt(3600)) <= 0 {
			want = float64(n.Int64())
		}
		header := headerDirective("true", ttl)
		require.NotNil(t, header)
		require.InDelta(t, want, obeyed(header), 0)

		var value any
		if json.Unmarshal([]byte(ttl), &value) != nil || strings.Count(ttl, "[")+strings.Count(ttl, "{") >= 10_000 {
			return
		}
		outcome, err := new(protocol.Decoder).Decode("goodbye", []byte(`{"protocolFallbackTTL":`+ttl+"}"))
		require.NoError(t, err)
		require.Equal(t, value != nil, outcome.Fallback != nil)
		if want, _ = value.(float64); want < 0 || want >= 3600+1e-9 {
			want = 0
		}
		require.InDelta(t, want, obeyed(outcome.Fallback), 2e-9)
	})
}
