package relay_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/relay"
)

// memory returns the bytes that are in use, and those that have ever been allocated.
func memory() (held, allocated int) {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc), int(m.TotalAlloc)
}

func manyFlags(count, size int) []pipeline.Change {
	items := make([]pipeline.Change, count)
	for i := range items {
		items[i] = flag(fmt.Sprint(i), 1, strings.Repeat("x", size))
	}
	return items
}

// A sink is a ResponseWriter that keeps no body.
type sink struct{ header http.Header }

func (s sink) Header() http.Header       { return s.header }
func (sink) Write(b []byte) (int, error) { return len(b), nil }
func (sink) WriteHeader(int)             {}

func TestClientsThatStallOnDifferentStatesShareTheirBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flags, size, clients = 2000, 2000, 50
		s := startScripted(t, relay.Config{}, manyFlags(flags, size)...)
		before, _ := memory()
		for i := range clients {
			s.unread("/all")
			s.change(flag(fmt.Sprint(i), 2, "y"))
		}
		after, _ := memory()
		assert.Equal(t, clients, s.Stats().Streams)
		assert.Less(t, after-before, 4*flags*size, "a copy each would be %d times the data", clients)
	})
}

func TestClientsShareTheirCatchUpHoweverFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const changes, size = 100, 20_000
		s := startScripted(t, relay.Config{}, manyFlags(changes, 1)...)
		var selectors []string
		for i := range changes {
			selectors = append(selectors, s.flags.Snapshot().Digest())
			s.change(flag(fmt.Sprint(i), 2, strings.Repeat("y", size)))
		}
		_, before := memory()
		for _, basis := range selectors {
			s.ServeHTTP(sink{http.Header{}}, request(http.MethodGet, "/sdk/poll?basis="+basis, nil))
		}
		_, after := memory()
		assert.Zero(t, s.Stats().FullTransfers)
		assert.Greater(t, s.Stats().BytesSent, int64(50*changes*size))
		assert.Less(t, after-before, 5*changes*size, "a copy each would be all the bytes sent")
	})
}

func TestSlowReadersFromDifferentPlacesShareALargeChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients, size = 30, 3 << 20
		s := startScripted(t, relay.Config{}, flag("a", 1, "x"), flag("large", 1, "x"))
		var selectors []string
		for i := range clients {
			selectors = append(selectors, s.selector())
			s.change(flag("a", 2+i, "y"))
		}
		s.change(flag("large", 2, strings.Repeat("x", size)))
		before, _ := memory()
		for _, basis := range selectors {
			s.unread("/sdk/stream?basis=" + basis)
		}
		after, _ := memory()
		assert.Equal(t, clients, s.Stats().Streams)
		assert.Less(t, after-before, 3*size)
	})
}

func TestAGzipPollAfterAChangeCompressesLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startScripted(t, relay.Config{}, manyFlags(1000, 100)...)
		basis := s.selector()
		poll := func(target string) (compressed string) {
			compressed = s.get(target, "Accept-Encoding", "gzip").Body.String()
			in := strings.NewReader(compressed)
			reader, err := gzip.NewReader(in)
			require.NoError(t, err)
			reader.Multistream(false) // not every client reads on after the first member
			body, err := io.ReadAll(reader)
			require.NoError(t, err)
			assert.Zero(t, in.Len())
			assert.Equal(t, s.get(target).Body.String(), string(body))
			return compressed
		}
		before := poll("/sdk/latest-all")
		s.change(flag("1", 2, "y"), deletion("2", 2))
		after := poll("/sdk/latest-all")
		poll("/sdk/poll?basis=" + basis)

		const run = 32
		reused := 0
		for i := 0; i+run <= len(after); i += run {
			if strings.Contains(before, after[i:i+run]) {
				reused += run
			}
		}
		assert.Greater(t, reused, len(after)*9/10)
	})
}
