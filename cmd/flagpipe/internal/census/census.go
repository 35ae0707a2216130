// Package census keeps count of who uses one environment of a relay: the open
// streams by SDK, protocol and key, when each key was last used, and who was refused.
package census

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/internal/statuspage"
)

// Clients choose their own names, and each name is a metric series. So there is a
// limit, and a name holds its place for a while after its last stream has closed.
const (
	maxSDKs       = 50
	maxNameLength = 40
	keepNameFor   = time.Hour
)

// A product is what a client calls itself.
type product struct{ name, version string }

// other stands for every SDK past the limit.
var other = product{name: "other"}

// A group is what some streams have in common.
type group struct {
	sdk             product
	protocol, keyID string
}

// A Census is safe for concurrent use, and its zero value is ready to use.
type Census struct {
	mu      sync.Mutex
	streams map[group]int
	sdks    map[product]*presence
	keys    map[string]usage // by key ID
	refused map[client]time.Time
}

type presence struct {
	streams  int
	closedAt time.Time
}

type usage struct {
	requests int64
	lastUsed time.Time
}

// Request counts a request whose key was accepted.
func (c *Census) Request(r *http.Request) {
	id := keyIDOf(r)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys == nil {
		c.keys = map[string]usage{}
	}
	c.keys[id] = usage{requests: c.keys[id].requests + 1, lastUsed: time.Now()}
}

// Stream counts r as an open stream, until closed is called.
func (c *Census) Stream(r *http.Request, protocol string) (closed func()) {
	g := group{sdk: sdkOf(r), protocol: protocol, keyID: keyIDOf(r)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams == nil {
		c.streams, c.sdks = map[group]int{}, map[product]*presence{other: {}}
	}
	g.sdk = c.admit(g.sdk)
	sdk := c.sdks[g.sdk]
	sdk.streams++
	c.streams[g]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		sdk.streams--
		sdk.closedAt = time.Now()
		c.streams[g]--
		if c.streams[g] == 0 {
			delete(c.streams, g)
		}
	}
}

// admit returns sdk if it has a place or can be given one, and otherwise other.
func (c *Census) admit(sdk product) product {
	if c.sdks[sdk] != nil {
		return sdk
	}
	maps.DeleteFunc(c.sdks, func(known product, p *presence) bool {
		return known != other && p.streams == 0 && time.Since(p.closedAt) >= keepNameFor
	})
	if len(c.sdks) > maxSDKs {
		return other
	}
	c.sdks[sdk] = &presence{}
	return sdk
}

// KeyID returns a name for an SDK key that does not give the key away.
func KeyID(sdkKey string) string {
	sum := sha256.Sum256([]byte("flagpipe key\n" + sdkKey))
	return hex.EncodeToString(sum[:8])
}

func keyIDOf(r *http.Request) string { return KeyID(r.Header.Get("Authorization")) }

// minSecretLength keeps a key such as "k", in a test, from being cut out of a name.
const minSecretLength = 8

// sdkOf reads the first product of a user agent such as "GoClient/7.15.4 LDRelay/8.10.1".
func sdkOf(r *http.Request) product {
	first, _, _ := strings.Cut(cmp.Or(r.Header.Get("X-LaunchDarkly-User-Agent"), r.UserAgent(), "unknown"), " ")
	if key := r.Header.Get("Authorization"); len(key) >= minSecretLength {
		first = strings.ReplaceAll(first, key, "...")
	}
	name, version, _ := strings.Cut(first, "/")
	return product{plain(name), plain(version)}
}

var unprintable = regexp.MustCompile(`[^!-~]`)

// plain returns a copy, so that a name does not keep a large header alive.
func plain(text string) string {
	return strings.Clone(unprintable.ReplaceAllString(text[:min(len(text), maxNameLength)], "?"))
}

// Report describes the open streams, the refused clients, and the use of the accepted keys.
func (c *Census) Report(accepted []string) statuspage.Clients {
	c.mu.Lock()
	defer c.mu.Unlock()
	report, byKey := statuspage.Clients{Streams: []statuspage.Streams{}, Refused: c.refusedLately()}, map[string]int{}
	for g, count := range c.streams {
		report.Streams = append(report.Streams, statuspage.Streams{
			Name: g.sdk.name, Version: g.sdk.version, Protocol: g.protocol, KeyID: g.keyID, Count: count,
		})
		byKey[g.keyID] += count
	}
	slices.SortFunc(report.Streams, func(a, b statuspage.Streams) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.KeyID, b.KeyID))
	})
	for _, key := range accepted {
		id := KeyID(key)
		report.Keys = append(report.Keys, statuspage.Key{
			ID: id, Obscured: Obscure(key), Streams: byKey[id], Requests: c.keys[id].requests, LastUsed: c.keys[id].lastUsed.UTC(),
		})
	}
	return report
}

var (
	keyParts = regexp.MustCompile(`^([a-z]{3}-)?(.{16,})(.{5})$`)
	notDash  = regexp.MustCompile(`[^-]`)
)

// Obscure shows enough of a key for its owner to recognize it: its prefix, its dashes and
// its last five characters, as the Relay Proxy does. It shows nothing of a short key.
func Obscure(key string) string {
	parts := keyParts.FindStringSubmatch(key)
	if parts == nil {
		return "********"
	}
	return parts[1] + notDash.ReplaceAllString(parts[2], "*") + parts[3]
}
