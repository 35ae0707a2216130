// Package peers is the backup source through which a relay's replicas heal each other.
// It asks every replica what it holds, and downloads the newest that may replace its own.
package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
	poll "github.com/flagpipe/flagpipe/transport/http"
)

// route is the base path under which a relay serves its data without its overrides.
const route = "flagpipe/peer"

type source struct {
	urls   []*url.URL
	key    func() string
	held   func() *store.Snapshot
	base   *http.Transport
	lookup func(ctx context.Context, host string) ([]string, error)
}

// New returns a source for the replicas at urls, which may include the caller. A host
// name stands for all of its addresses. held returns the caller's own data. The client,
// if any, gives the certificates. Its proxy is not used.
func New(urls []string, key func() string, held func() *store.Snapshot, client *http.Client) (pipeline.Source, error) {
	s := &source{key: key, held: held, base: http.DefaultTransport.(*http.Transport), lookup: net.DefaultResolver.LookupHost}
	if client != nil {
		if theirs, ok := client.Transport.(*http.Transport); ok {
			s.base = theirs
		}
	}
	for i, raw := range urls {
		if _, err := poll.New(poll.Config{Endpoint: transport.Endpoint{URL: raw, SDKKey: key()}}); err != nil {
			return nil, fmt.Errorf("peer %d: %w", i+1, err)
		}
		u, _ := url.Parse(strings.TrimSpace(raw)) // poll.New has checked it
		s.urls = append(s.urls, u.JoinPath(route))
	}
	return s, nil
}

func (s *source) Name() string { return "peers" }

func (s *source) Run(ctx context.Context, req pipeline.Request, out chan<- pipeline.Result) error {
	replicas, err := s.survey(ctx)
	if len(replicas) == 0 {
		return fmt.Errorf("no peer has data: %w", err)
	}
	held := s.held().WithoutOverrides()
	own := freshness.Report{Provenance: held.Provenance(), VersionSum: held.VersionSum()}
	own.Digest, own.OverriddenAt = held.ServerDigest(), held.RelayOverrides().Provenance().OverriddenAt

	err = errors.New("no peer has newer data")
	replicas = slices.DeleteFunc(replicas, func(r replica) bool {
		if r.IsForeignTo(own.Provenance) {
			err = fmt.Errorf("%s: %w", r.url.Host, r.MayReplace(own.Provenance, pipeline.Comparison{}))
			return true
		}
		return !r.improvesOn(own) && !r.OverriddenAt.After(own.OverriddenAt)
	})
	if len(replicas) == 0 {
		return err
	}
	result, err := firstOf(ctx, newestFirst(replicas), func(ctx context.Context, r replica) (pipeline.Result, error) {
		if r.Digest != own.Digest || r.OverriddenAt.After(own.OverriddenAt) {
			return s.download(ctx, req, r, held)
		}
		set := held.Full() // only the record is news
		set.Provenance = r.Provenance
		set.Provenance.OverriddenAt = time.Time{}
		return pipeline.Result{Data: &set}, nil
	})
	if err != nil {
		return err
	}
	return pipeline.Send(ctx, out, result)
}

// improvesOn reports whether r has data that may replace other's, or the same with a later date.
func (r replica) improvesOn(other freshness.Report) bool {
	items := freshness.Compare(r.Report, other)
	if r.VersionSum == 0 || other.VersionSum == 0 { // a relay of an earlier release gives no sum, so only its items can tell
		items.Higher, items.Lower = true, false
	}
	return r.MayReplace(other.Provenance, items) == nil && (!items.Same || other.Trust == 0 || r.ConfirmedAt.After(other.ConfirmedAt))
}

// newestFirst cannot simply sort, since the rule leaves some pairs in no order.
func newestFirst(replicas []replica) []replica {
	slices.SortFunc(replicas, func(a, b replica) int { return a.ConfirmedAt.Compare(b.ConfirmedAt) })
	for i := range replicas {
		for j := i + 1; j < len(replicas); j++ {
			if replicas[j].improvesOn(replicas[i].Report) {
				replicas[i], replicas[j] = replicas[j], replicas[i]
			}
		}
	}
	return replicas
}
