package transport_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A little over a power of two, which is the worst for a buffer that doubles.
const memoryLimit = 2<<20 + 50_000

// A transfer is a body that a test fills with entries.
type transfer struct {
	head, separator, tail string
	event                 string // the format of an FDv2 entry, from a name and its data
}

var transfers = map[string]transfer{
	"stream": {
		head:  "event:server-intent\ndata:{\"payloads\":[{\"intentCode\":\"xfer-full\"}]}\n\n",
		event: "event:%s\ndata:%s\n\n",
		tail:  "event:payload-transferred\ndata:{\"state\":\"s\",\"version\":1}\n\n",
	},
	"poll": {
		head:  `{"events":[{"event":"server-intent","data":{"payloads":[{"intentCode":"xfer-full"}]}},`,
		event: `{"event":"%s","data":%s},`,
		tail:  `{"event":"payload-transferred","data":{"state":"s","version":1}}]}`,
	},
	"fdv1-stream": {head: "event:put\ndata:{\"data\":{\"flags\":{", separator: ",", tail: "}}}\n\n"},
	"fdv1-poll":   {head: `{"flags":{`, separator: ",", tail: "}}"},
}

// entry returns an item as it is sent, and the part of that which counts toward
// MaxBytes. The object null makes it a deletion.
func (k kind) entry(key, object string) (text, counted string) {
	format := transfers[k.name].event
	if format == "" {
		text = `"` + key + `":` + object
		return text, text + ","
	}
	name, data := "put-object", `{"kind":"f","key":"`+key+`","version":1,"object":`+object+"}"
	if object == "null" {
		name, data = "delete-object", `{"kind":"f","key":"`+key+`","version":1}`
	}
	if text = fmt.Sprintf(format, name, data); k.streams {
		return text, data
	}
	return text, text
}

// bodyOf has as many of the entries as fit in maxBytes, and at most count.
func (k kind) bodyOf(maxBytes, count int, item func(i int) (key, object string)) (body []byte, entries int) {
	t := transfers[k.name]
	var texts []string
	for room := maxBytes - len(t.head) - len(t.tail); len(texts) < count; {
		text, counted := k.entry(item(len(texts)))
		if room -= len(counted); room < 0 {
			break
		}
		texts = append(texts, text)
	}
	return []byte(t.head + strings.Join(texts, t.separator) + t.tail), len(texts)
}

// load runs a pipeline with a watcher until body is loaded or refused. All that it
// allocated meanwhile bounds its peak, whenever the collector ran.
func (k kind) load(t *testing.T, body []byte, maxBytes int64) (last flagpipe.Update, allocated float64, _ error) {
	e := onLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = bytes.NewReader(body).WriteTo(w)
		if flush(w, ""); k.streams {
			<-r.Context().Done()
		}
	})
	e.SDKKey, e.MaxBytes = sdkKey, maxBytes
	source, err := k.create(e)
	require.NoError(t, err)
	once := pipeline.NewSource(k.name, func(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
		return pipeline.Terminal(source.Run(ctx, req, out))
	})
	c, err := flagpipe.New(flagpipe.Config{
		Synchronizers: []pipeline.Source{once}, StartTimeout: testkit.Patience, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	updates, ended := c.Watch(ctx), make(chan error)
	go func() { ended <- c.Run(ctx) }()
	for last = range updates {
		if last.Status.Ready {
			break
		}
	}
	runtime.ReadMemStats(&after)
	cancel()
	return last, float64(after.TotalAlloc - before.TotalAlloc), <-ended
}

func TestMemoryIsAtMostTenTimesTheLimit(t *testing.T) {
	const (
		all      = memoryLimit
		mostFDv1 = memoryLimit / 128
	)
	distinct := func(object string) func(int) (string, string) {
		return func(i int) (string, string) { return strconv.FormatInt(int64(i), 36), object }
	}
	same := func(key, object string) func(int) (string, string) {
		return func(int) (string, string) { return key, object }
	}
	padded := func(size int) string { return `{"x":"` + strings.Repeat("x", size) + `"}` }
	eachKind(t, func(t *testing.T, k kind) {
		const tooMany = "(MaxBytes)"
		for name, test := range map[string]struct {
			count       int
			item        func(int) (key, object string)
			fdv1Refusal string
		}{
			"tiny items":                   {all, distinct("{}"), tooMany},
			"deletions":                    {all, distinct("null"), tooMany},
			"one key, repeated":            {all, same("", "{}"), tooMany},
			"as many tiny items as may be": {mostFDv1, distinct("{}"), ""},
			"as many deletions as may be":  {mostFDv1, distinct("null"), ""},
			"items of 128 bytes":           {all, distinct(padded(118)), ""},
			"one huge object":              {1, same("a", padded(memoryLimit-1000)), ""},
			"one huge key, with an escape": {1, same(`\n`+strings.Repeat("x", memoryLimit-1000), "{}"), ""},
			"keys that are not UTF-8":      {all, same(strings.Repeat("\xff", 60_000), "{}"), tooMany},
		} {
			body, entries := k.bodyOf(memoryLimit, test.count, test.item)
			require.Positive(t, entries, name)
			last, allocated, err := k.load(t, body, memoryLimit)
			t.Logf("%s: %.1f times the limit", name, allocated/memoryLimit)
			assert.LessOrEqual(t, allocated/memoryLimit, 10.0, name)
			if strings.HasPrefix(k.name, "fdv1") && test.fdv1Refusal != "" {
				require.ErrorContains(t, err, test.fdv1Refusal, name)
			} else {
				require.True(t, last.Status.Ready, "%s: %v", name, err)
			}
		}
	})
}

func TestManySmallFlagsLoadWithTheDefaultLimit(t *testing.T) {
	const flags = 100_000
	eachKind(t, func(t *testing.T, k kind) {
		body, _ := k.bodyOf(256<<20, flags, func(i int) (string, string) { return strconv.Itoa(i), `{"on":true}` })
		last, _, err := k.load(t, body, 0)
		require.NoError(t, err)
		require.Len(t, last.Changes, flags)
	})
}
