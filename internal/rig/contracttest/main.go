// Command contracttest is the service that LaunchDarkly's sdk-test-harness
// drives: the official SDK evaluating, with flagpipe delivering all data. It
// only translates the harness's requests; every behaviour is the library's.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
)

var capabilities = []string{
	"server-side", "strongly-typed", "server-side-polling", "fdv1-fallback", "polling-gzip", "http-proxy",
	"tls:skip-verify-peer", "tags", "wrapper", "instance-id", "client-prereq-events",
	"all-flags-with-reasons", "all-flags-client-side-only", "all-flags-details-only-for-tracked-flags",
}

func main() {
	port := flag.Int("port", 8000, "the loopback port to listen on")
	flag.Parse()
	server := http.Server{
		Addr:              "127.0.0.1:" + strconv.Itoa(*port),
		Handler:           newService(func() { os.Exit(0) }),
		ReadHeaderTimeout: 10 * time.Second,
	}
	log.Fatal(server.ListenAndServe())
}

type service struct {
	mu      sync.Mutex
	clients map[string]*ld.LDClient
	created int
}

func newService(exit func()) http.Handler {
	s := &service{clients: map[string]*ld.LDClient{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.describe)
	mux.HandleFunc("DELETE /{$}", func(http.ResponseWriter, *http.Request) { exit() })
	mux.HandleFunc("POST /{$}", s.create)
	mux.HandleFunc("POST /clients/{id}", s.withClient(command))
	mux.HandleFunc("DELETE /clients/{id}", s.withClient(s.close))
	return mux
}

func (s *service) describe(w http.ResponseWriter, _ *http.Request) {
	reply(w, struct {
		Name          string   `json:"name"`
		ClientVersion string   `json:"clientVersion"`
		Capabilities  []string `json:"capabilities"`
	}{"flagpipe", ld.Version, capabilities})
}

func (s *service) create(w http.ResponseWriter, r *http.Request) {
	var params struct{ Configuration configuration }
	if err := json.NewDecoder(r.Body).Decode(&params); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	client, err := params.Configuration.newClient()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created++
	id := strconv.Itoa(s.created)
	s.clients[id] = client
	w.Header().Set("Location", "/clients/"+id)
	w.WriteHeader(http.StatusCreated)
}

func (s *service) close(w http.ResponseWriter, r *http.Request, client *ld.LDClient) error {
	s.mu.Lock()
	delete(s.clients, r.PathValue("id"))
	s.mu.Unlock()
	if err := client.Close(); err != nil {
		return fmt.Errorf("closing the client: %w", err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *service) withClient(handle func(http.ResponseWriter, *http.Request, *ld.LDClient) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		client := s.clients[r.PathValue("id")]
		s.mu.Unlock()
		if client == nil {
			http.NotFound(w, r)
		} else if err := handle(w, r, client); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

func reply[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Print(err)
	}
}
