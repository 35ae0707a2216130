package ldsdk

import (
	"log/slog"
	"strings"

	"github.com/launchdarkly/go-sdk-common/v3/ldlog"
)

// newLogHandler writes to the SDK's loggers. slog's text handler does the
// quoting, and the level that starts each of its lines picks the logger.
func newLogHandler(loggers ldlog.Loggers) slog.Handler {
	level := slog.LevelInfo
	if loggers.IsDebugEnabled() {
		level = slog.LevelDebug
	}
	return slog.NewTextHandler(logWriter{loggers}, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && a.Key == slog.TimeKey {
				return slog.Attr{} // the SDK's logger adds its own
			}
			return a
		},
	})
}

type logWriter struct{ loggers ldlog.Loggers }

func (w logWriter) Write(line []byte) (int, error) {
	level, text, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
	to := ldlog.Debug
	switch {
	case strings.HasPrefix(level, "level=ERROR"):
		to = ldlog.Error
	case strings.HasPrefix(level, "level=WARN"):
		to = ldlog.Warn
	case strings.HasPrefix(level, "level=INFO"):
		to = ldlog.Info
	}
	w.loggers.ForLevel(to).Println("flagpipe: " + text)
	return len(line), nil
}
