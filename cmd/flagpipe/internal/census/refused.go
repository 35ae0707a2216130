package census

import (
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/statuspage"
)

const (
	maxRefused = 100
	// keepRefusedFor outlasts an SDK's wait between two tries. A client is not taken off the
	// list when one like it is served, since several may share an address.
	keepRefusedFor = 2 * time.Minute
)

// A client is as much as tells one from another. Its port changes with each try.
type client struct {
	sdk                   product
	address, forwardedFor string
}

// Refuse notes that r was refused its flags. The latest 100 clients are kept.
func (c *Census) Refuse(r *http.Request) {
	who := client{sdk: sdkOf(r)}
	who.address, _, _ = net.SplitHostPort(r.RemoteAddr)
	first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ",")
	if claimed, err := netip.ParseAddr(strings.TrimSpace(first)); err == nil {
		who.forwardedFor = claimed.WithZone("").String()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refused == nil {
		c.refused = map[client]time.Time{}
	}
	c.refused[who] = time.Now()
	if len(c.refused) > maxRefused {
		delete(c.refused, slices.MinFunc(slices.Collect(maps.Keys(c.refused)), func(a, b client) int { return c.refused[a].Compare(c.refused[b]) }))
	}
}

// refusedLately has the latest first. The caller holds the lock.
func (c *Census) refusedLately() []statuspage.Refused {
	list := []statuspage.Refused{}
	for who, at := range c.refused {
		if time.Since(at) < keepRefusedFor {
			list = append(list, statuspage.Refused{
				Name: who.sdk.name, Version: who.sdk.version, Address: who.address, ForwardedFor: who.forwardedFor, At: at.UTC(),
			})
		}
	}
	slices.SortFunc(list, func(a, b statuspage.Refused) int { return b.At.Compare(a.At) })
	return list
}
