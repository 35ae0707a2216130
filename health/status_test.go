package health_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

const browser = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"

func ask(c *flagpipe.Composite, accept, query string) *httptest.ResponseRecorder {
	synctest.Wait()
	request, response := httptest.NewRequest(http.MethodGet, "/flagz?"+query, nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	health.Status(c).ServeHTTP(response, request)
	return response
}

// field returns one field of the JSON.
func field(t *testing.T, c *flagpipe.Composite, query, name string) string {
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(ask(c, "*/*", query).Body.Bytes(), &fields))
	return string(fields[name])
}

var tags = regexp.MustCompile(`(?s)<head>.*</head>|</?(b|bdi|code)\b[^>]*>`)
var blocks = regexp.MustCompile(`(<[^>]*>|\s)+`)

// read returns the page's text as a browser shows it, on one line.
func read(t *testing.T, c *flagpipe.Composite, query string) string {
	page := ask(c, browser, query).Body.String()
	require.Contains(t, page, "</html>", "the template ran to its end")
	return html.UnescapeString(blocks.ReplaceAllString(tags.ReplaceAllString(page, ""), " "))
}

func full(version int, keys ...string) pipelinetest.Step {
	set := pipeline.ChangeSet{Intent: pipeline.Full, Selector: pipeline.Selector{State: fmt.Sprint("state-", version)}}
	for _, key := range keys {
		set.Changes = append(set.Changes, pipeline.Put(pipeline.KindFlag, key, version, []byte(`"private value"`)))
	}
	return pipelinetest.Send(pipeline.Result{Data: &set})
}

func fault(text string) pipelinetest.Step {
	return pipelinetest.Send(pipeline.Result{Err: errors.New(text)})
}

func TestOnlyABrowserGetsThePage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := run(t, flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("stream")}})
		for accept, want := range map[string]string{
			browser: "text/html", "Text/HTML; q=1": "text/html",
			"": "application/json", "*/*": "application/json", "application/json, text/html;q=0.1": "application/json",
		} {
			response := ask(c, accept, "")
			assert.Contains(t, response.Header().Get("Content-Type"), want, accept)
			assert.Equal(t, "Accept", response.Header().Get("Vary"))
		}
	})
}

func TestAnOverrideInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, overrides := pipelinetest.NewScript("stream", full(7, "a", "b")), pipelinetest.NewScript("file", full(0))
		c := run(t, flagpipe.Config{Synchronizers: []pipeline.Source{stream}, Overrides: overrides})
		plain := field(t, c, "", "digest")
		time.Sleep(time.Hour)
		stream.Add(fault("down"))
		synctest.Wait()
		overrides.Add(full(1, "a", "new"), fault("line 2"))
		time.Sleep(90 * time.Second)

		assert.Equal(t, `"state-7"`, field(t, c, "", "selector"))
		assert.NotEqual(t, plain, field(t, c, "", "digest"))
		assert.Equal(t, plain, field(t, c, "", "digestWithoutOverrides"))
		assert.JSONEq(t, `{
			"count": 2, "items": [{"kind": "flag", "key": "a"}, {"kind": "flag", "key": "new"}], "loaded": true, "error": "file: line 2",
			"added": {"count": 1, "items": [{"kind": "flag", "key": "new"}]}
		}`, regexp.MustCompile(`"digest": \d+,`).ReplaceAllString(field(t, c, "", "overrides"), ""))

		const fromStream = `"version": 7, "since": "2000-01-01T00:00:00Z", "source": "stream"`
		const fromFile = `"version": 1, "since": "2000-01-01T01:00:00Z", "source": "file"`
		for query, want := range map[string]string{
			"flag=a":    `"kind": "flag", "key": "a", "held": true, "overridden": true, ` + fromFile + `, "underlying": {` + fromStream + `}`,
			"flag=new":  `"kind": "flag", "key": "new", "held": true, "overridden": true, ` + fromFile,
			"flag=b":    `"kind": "flag", "key": "b", "held": true, "overridden": false, ` + fromStream,
			"segment=b": `"kind": "segment", "key": "b", "held": false, "overridden": false`,
		} {
			assert.JSONEq(t, `{"unparsable": false, `+want+`}`, field(t, c, query, "item"), query)
			assert.NotContains(t, ask(c, "", query).Body.String()+read(t, c, query), "private")
		}

		assert.Regexp(t, strings.Join([]string{
			"Flags may be stale State interrupted for 1 min 30 s. The data was last confirmed 1 h 1 min ago",
			"The overrides cannot be read file: line 2 The last good set stays in force",
			"2 items overridden a new",
			`flag a Held An override, version 1, from file, since 2000-01-01 01:00:00 \(1 min 30 s ago\) Once lifted version 7, from stream`,
			"Timeline", "overrides not read", "flag a overridden", "error: down", "starting",
		}, ".*"), read(t, c, "flag=a"))
		assert.Contains(t, read(t, c, "flag=A"), "flag A It is not held")
	})
}

func TestAServiceWhoseOverridesWereNeverRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := run(t, flagpipe.Config{
			Synchronizers: []pipeline.Source{pipelinetest.NewScript("stream", full(1, "a"))}, Overrides: pipelinetest.NewScript("file", fault("line 2")),
		})
		assert.Regexp(t, "Flags are served without their overrides .*file: line 2 No set was kept", read(t, c, ""))
		assert.Contains(t, field(t, c, "", "overrides"), `"missing": true`)
		assert.Regexp(t, "^503 ", probe(c, 0))
	})
}

func TestTheHeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := pipelinetest.NewScript("stream")
		c := run(t, flagpipe.Config{
			Synchronizers: []pipeline.Source{stream}, FDv1: []pipeline.Source{pipelinetest.NewScript("fdv1", full(2, "a"))},
		})
		assert.Contains(t, read(t, c, ""), "Starting State initializing for 0 s. There is no data.")
		stream.Add(fault("down"))
		assert.Contains(t, read(t, c, ""), "No flags to serve")
		stream.Add(full(1, "a"))
		assert.Contains(t, read(t, c, ""), "Flags are current State valid")
		require.NoError(t, c.FallBack(t.Context(), 10*time.Minute))
		assert.Regexp(t, "Flags are current .* In a fallback to FDv1 .* in 10 min 0 s, at 00:10:00 UTC", read(t, c, ""))
		stream.Add(pipelinetest.Return(pipeline.Terminal(errors.New("401"))))
		time.Sleep(50 * time.Hour)
		assert.Contains(t, read(t, c, ""), "Flag delivery has stopped State off for 2 d 1 h")
	})
}

func TestFaultsBesideTheState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := func(key string) *pipeline.ChangeSet {
			return &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, key, 1, []byte(`{}`))}}
		}
		stream := pipelinetest.NewScript("stream", pipelinetest.Send(pipeline.Result{Data: data("a"), OnApplied: func() {}, KeyRefused: errors.New("HTTP 401")}))
		c := run(t, flagpipe.Config{

			Synchronizers: []pipeline.Source{stream}, Backups: []pipeline.Source{pipelinetest.NewScript("bucket", pipelinetest.Return(errors.New("down")))},
		})
		c.ReportStore(t.Context(), errors.New("read-only"))
		assert.Contains(t, field(t, c, "", "keyError"), "HTTP 401")
		assert.Contains(t, field(t, c, "", "storeError"), "read-only")
		assert.Contains(t, field(t, c, "", "sources"), `"role": "backup"`)
		assert.Regexp(t, "Flags are current .*The new SDK key is refused .*HTTP 401 .*store cannot be used .*read-only .*bucket backup", read(t, c, ""))

		stream.Add(pipelinetest.Send(pipeline.Result{Data: data("older"), ConfirmedAt: time.Now().Add(-time.Hour)}))
		time.Sleep(8 * time.Second)
		assert.Regexp(t, `"rejections": 0,\s+"passedOver": 1`, field(t, c, "", "counts"))
		assert.Contains(t, read(t, c, ""), "rejected 0, passed over as older 1")
	})
}

func TestKeysAndErrorsStayText(t *testing.T) {
	const text = `"><script>alert(1)</script>&flag=#é`
	synctest.Test(t, func(t *testing.T) {
		c := run(t, flagpipe.Config{
			Synchronizers: []pipeline.Source{pipelinetest.NewScript(text, full(1, text), fault(text))},
			Overrides:     pipelinetest.NewScript("file", full(1, text), fault(text)),
		}, pipeline.ItemID{Kind: pipeline.KindFlag, Key: text}, pipeline.ItemID{Kind: text, Key: text})
		response := ask(c, browser, "")
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")

		link := regexp.MustCompile(`href="\?(flag=[^"]*)"`).FindStringSubmatch(response.Body.String())
		require.NotNil(t, link)
		query, err := url.ParseQuery(link[1])
		require.NoError(t, err)
		assert.Equal(t, url.Values{"flag": {text}}, query)

		assert.NotContains(t, ask(c, browser, link[1]).Body.String(), "<script")
		assert.Regexp(t, "flag "+regexp.QuoteMeta(text)+" Held An override.*It cannot parse this version", read(t, c, link[1]))
	})
}

func TestAReportIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		var ids []pipeline.ItemID
		for i := range 10_000 {
			keys = append(keys, fmt.Sprint(i))
			ids = append(ids, pipeline.ItemID{Kind: pipeline.KindSegment, Key: keys[i]})
		}
		keys[0] = strings.Repeat("0", 1<<20)
		c := run(t, flagpipe.Config{
			Synchronizers: []pipeline.Source{pipelinetest.NewScript("stream", full(1, keys...))},
			Overrides:     pipelinetest.NewScript("file", full(2, keys...)),
		}, ids...)
		assert.Regexp(t, "not all can be used.*10000 items overridden .* and 9900 more.*10000 items that the SDK cannot parse .* and 9900 more", read(t, c, ""))
		assert.Less(t, ask(c, browser, "").Body.Len(), 32<<10)
		assert.Less(t, ask(c, "", "").Body.Len(), 32<<10)
	})
}
