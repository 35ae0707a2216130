package soak

import (
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/flagtest"
)

const sdkKey = "soak-key"

// A server is a flagtest.Server that can be restarted, and that can cut its
// responses short above TLS, where a TCP proxy cannot.
type server struct {
	seen       *tally
	backend    atomic.Pointer[flagtest.Server]
	cutting    atomic.Bool
	generation int // owned by whoever calls advance
}

func newServer(t *testing.T, seen *tally) *server {
	s := &server{seen: seen, generation: firstGeneration}
	s.restart(t)
	t.Cleanup(func() { s.flags().Close() })
	return s
}

func (s *server) flags() *flagtest.Server { return s.backend.Load() }

// restart keeps the data. It sheds flagtest's record of every request and its
// history, which would otherwise hide a leak in the heap.
func (s *server) restart(t *testing.T) {
	fresh, err := flagtest.NewServer(sdkKey)
	require.NoError(t, err)
	fresh.Apply(everything(s.generation, flagsPerGroup)...)
	if old := s.backend.Swap(fresh); old != nil {
		old.Close()
	}
}

func (s *server) advance() {
	s.generation++
	s.flags().Apply(changeSet(s.generation)...)
}

// beat keeps quiet streams inside their idle timeout.
func (s *server) beat() {
	s.flags().Send(flagtest.Stream, "heart-beat", "{}")
	s.flags().Send(flagtest.FDv1Stream, "heart-beat", "{}")
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 {
		s.seen.add(http2Request, 1)
	} else {
		s.seen.add(http1Request, 1)
	}
	resp := &response{ResponseWriter: w, server: s}
	defer func() {
		if !resp.begun {
			s.seen.add(requestHung, 1)
		}
	}()
	s.flags().ServeHTTP(resp, r)
}

type response struct {
	http.ResponseWriter
	*server
	begun bool
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) WriteHeader(status int) {
	r.begun = true
	if status >= http.StatusInternalServerError {
		r.seen.add(serverError, 1)
	}
	if r.Header().Get("X-LD-FD-Fallback") != "" {
		r.seen.add(headerDirective, 1)
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(p []byte) (int, error) {
	// A response's first write, which may be a Full, is the likeliest to be cut.
	odds := 300
	if !r.begun {
		odds = 20
		r.WriteHeader(http.StatusOK)
	}
	if len(p) == 0 || !r.cutting.Load() || rand.N(odds) != 0 {
		return r.ResponseWriter.Write(p)
	}
	n, _ := r.ResponseWriter.Write(p[:rand.N(len(p))])
	_ = http.NewResponseController(r.ResponseWriter).Flush()
	if rand.N(2) == 0 {
		r.seen.add(responseAborted, 1)
		panic(http.ErrAbortHandler)
	}
	r.seen.add(responseEnded, 1)
	return n, io.ErrShortWrite // the handler returns, so only the content shows the cut
}
