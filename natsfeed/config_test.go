package natsfeed

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadConfigIsRefusedWithoutItsPassword(t *testing.T) {
	const url = "nats://user:4242@127.0.0.1"
	for name, c := range map[string]struct {
		cfg  Config
		says string
	}{
		"no URL":            {Config{}, "NATS URL"},
		"no scheme":         {Config{URL: "user:4242@127.0.0.1"}, "NATS URL"},
		"bad escape":        {Config{URL: "nats://user:4242%zz@127.0.0.1"}, "NATS URL"},
		"comma in password": {Config{URL: "nats://user:4242,x@127.0.0.1"}, "NATS URL"},
		"slash in password": {Config{URL: "nats://user:4242/x@127.0.0.1"}, "NATS URL"},
		"hash in password":  {Config{URL: "nats://user:4242#x@127.0.0.1"}, "NATS URL"},
		"wildcard stream":   {Config{URL: url, Stream: "a.>"}, "stream name"},
		"negative":          {Config{URL: url, Heartbeat: -time.Second}, "negative"},
		"dead too soon":     {Config{URL: url, DeadAfter: time.Second}, "longer than Heartbeat"},
	} {
		_, err := NewSource(c.cfg)
		require.ErrorContains(t, err, c.says, name)
		assert.NotContains(t, fmt.Sprint(err, c.cfg), "4242", name)
	}
	assert.ErrorContains(t, Publish(t.Context(), Config{}, nil), "NATS URL")
}

func TestPrintedConfigHasNoCredentials(t *testing.T) {
	cfg := Config{URL: "nats://user:hunter2@127.0.0.1:1, tls://hunter2@127.0.0.1:2"}
	var logged strings.Builder
	slog.New(slog.NewJSONHandler(&logged, nil)).Info("starting", "feed", cfg)
	for _, text := range []string{fmt.Sprintf("%+v", cfg), fmt.Sprintf("%#v", &cfg), logged.String()} {
		assert.Contains(t, text, "[127.0.0.1:1 127.0.0.1:2]")
		assert.NotContains(t, text, "hunter2")
	}
}
