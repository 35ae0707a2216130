package proxyenv

import (
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A reader parses variables, and collects what is wrong with them.
type reader struct {
	variables Variables
	faults    []error
	unused    []Unused
}

func (r *reader) fail(variable, advice string) {
	r.faults = append(r.faults, fmt.Errorf("%s: %s", variable, advice))
}

// List returns the entries of a comma-separated value.
func (v Variables) List(name string) (list []string) {
	for entry := range strings.SplitSeq(v[name], ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			list = append(list, entry)
		}
	}
	return list
}

// value returns the parsed variable, or otherwise if it is not set or not valid.
func value[T any](r *reader, name string, otherwise T, advice string, parse func(string) (T, bool)) T {
	text := r.variables[name]
	if text == "" {
		return otherwise
	}
	parsed, ok := parse(text)
	if !ok {
		r.fail(name, advice)
		return otherwise
	}
	return parsed
}

func oneOf[T any](r *reader, name string, otherwise T, choices map[string]T) T {
	advice := "use one of " + strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
	return value(r, name, otherwise, advice, func(text string) (T, bool) {
		choice, ok := choices[strings.ToLower(text)]
		return choice, ok
	})
}

func (r *reader) bool(name string) bool {
	return oneOf(r, name, false, map[string]bool{"true": true, "yes": true, "1": true, "false": false, "no": false, "0": false})
}

func (r *reader) logLevel(name string, otherwise slog.Level) slog.Level {
	return oneOf(r, name, otherwise, map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError, "none": math.MaxInt32,
	})
}

func (r *reader) port(name string, otherwise int) int {
	return value(r, name, otherwise, "use a number from 1 to 65535", func(text string) (int, bool) {
		port, err := strconv.Atoi(text)
		return port, err == nil && port > 0 && port <= math.MaxUint16
	})
}

// duration takes a negative time as zero, which is how the Relay Proxy acts on one.
func (r *reader) duration(name string, otherwise time.Duration) time.Duration {
	return value(r, name, otherwise, "a time is a number and its unit, as in 30s", func(text string) (time.Duration, bool) {
		d, err := time.ParseDuration(text)
		return max(d, 0), err == nil
	})
}

func (r *reader) durationOrSeconds(name string) time.Duration {
	if seconds, err := strconv.ParseUint(r.variables[name], 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	return r.duration(name, 0)
}

var sizeTerm = regexp.MustCompile(`(\d+(?:\.\d+)?)(?:([KMGTPE])i?)?B`)

// size reads a sum such as 1MiB512KiB. As in the Relay Proxy, KB is 1,024 bytes too.
func (r *reader) size(name string) int64 {
	return value(r, name, 0, "a size is a number above zero and its unit, as in 5MiB", func(text string) (int64, bool) {
		var bytes float64
		for _, term := range sizeTerm.FindAllStringSubmatch(text, -1) {
			number, _ := strconv.ParseFloat(term[1], 64) // the pattern has checked it
			bytes += math.Ldexp(number, 10*slices.Index([]string{"", "K", "M", "G", "T", "P", "E"}, term[2]))
		}
		return int64(bytes), bytes >= 1 && bytes < math.MaxInt64 && sizeTerm.ReplaceAllString(text, "") == ""
	})
}

func (r *reader) url(name string, schemes ...string) *url.URL {
	return value(r, name, nil, "write it as "+schemes[1]+"://host[:port]", func(text string) (*url.URL, bool) {
		u, err := url.Parse(text)
		return u, err == nil && u.Hostname() != "" && slices.Contains(schemes, u.Scheme)
	})
}

func (r *reader) baseURL(name string) string {
	if r.url(name, "http", "https") == nil {
		return ""
	}
	return r.variables[name]
}
