// Package census keeps count of who uses one environment of a relay: the open
// streams by SDK, protocol and key, and when each key was last used.
package census

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// Clients choose their own names, and each name is a metric series. So there is a
// limit, and a name holds its place for a while after its last stream has closed.
const (
	maxSDKs       = 50
	maxNameLength = 40
	keepNameFor   = time.Hour
)

// An SDK is what a client calls itself.
type SDK struct {
	Name    string `json:"sdk"`
	Version string `json:"version"`
}

// other stands for every SDK past the limit.
var other = SDK{Name: "other"}

// A Group is what some streams have in common.
type Group struct {
	SDK
	Protocol string `json:"protocol"`
	KeyID    string `json:"keyId"`
}

// A Census is safe for concurrent use, and its zero value is ready to use.
type Census struct {
	mu      sync.Mutex
	streams map[Group]int
	sdks    map[SDK]*presence
	keys    map[string]usage // by key ID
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
	group := Group{SDK: sdkOf(r), Protocol: protocol, KeyID: keyIDOf(r)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams == nil {
		c.streams, c.sdks = map[Group]int{}, map[SDK]*presence{other: {}}
	}
	group.SDK = c.admit(group.SDK)
	sdk := c.sdks[group.SDK]
	sdk.streams++
	c.streams[group]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		sdk.streams--
		sdk.closedAt = time.Now()
		c.streams[group]--
		if c.streams[group] == 0 {
			delete(c.streams, group)
		}
	}
}

// admit returns sdk if it has a place or can be given one, and otherwise other.
func (c *Census) admit(sdk SDK) SDK {
	if c.sdks[sdk] != nil {
		return sdk
	}
	maps.DeleteFunc(c.sdks, func(known SDK, p *presence) bool {
		return known != other && p.streams == 0 && time.Since(p.closedAt) >= keepNameFor
	})
	if len(c.sdks) > maxSDKs {
		return other
	}
	c.sdks[sdk] = &presence{}
	return sdk
}

func keyIDOf(r *http.Request) string { return pipeline.KeyID(r.Header.Get("Authorization")) }

// minSecretLength keeps a key such as "k", in a test, from being cut out of a name.
const minSecretLength = 8

// sdkOf reads the first product of a user agent such as "GoClient/7.15.4 LDRelay/8.10.1".
func sdkOf(r *http.Request) SDK {
	product, _, _ := strings.Cut(cmp.Or(r.Header.Get("X-LaunchDarkly-User-Agent"), r.UserAgent(), "unknown"), " ")
	if key := r.Header.Get("Authorization"); len(key) >= minSecretLength {
		product = strings.ReplaceAll(product, key, "...")
	}
	name, version, _ := strings.Cut(product, "/")
	return SDK{Name: plain(name), Version: plain(version)}
}

var unprintable = regexp.MustCompile(`[^!-~]`)

// plain returns a copy, so that a name does not keep a large header alive.
func plain(text string) string {
	return strings.Clone(unprintable.ReplaceAllString(text[:min(len(text), maxNameLength)], "?"))
}

// A Report is a Census at one moment.
type Report struct {
	// Streams has the largest group first.
	Streams []Streams `json:"streams"`
	// Keys are in the order in which they were given.
	Keys []Key `json:"keys"`
}

// Streams counts the open streams of one group.
type Streams struct {
	Group
	Count int `json:"count"`
}

// A Key is an accepted key and its use. Clients that poll show only in Requests and LastUsed.
type Key struct {
	ID       string    `json:"id"`
	Obscured string    `json:"key"`
	Streams  int       `json:"streams"`
	Requests int64     `json:"requests"`
	LastUsed time.Time `json:"lastUsed,omitzero"`
}

// Report describes the open streams, and the use of the accepted keys.
func (c *Census) Report(accepted []string) Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	report, byKey := Report{Streams: []Streams{}}, map[string]int{}
	for group, count := range c.streams {
		report.Streams = append(report.Streams, Streams{group, count})
		byKey[group.KeyID] += count
	}
	slices.SortFunc(report.Streams, func(a, b Streams) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.KeyID, b.KeyID))
	})
	for _, key := range accepted {
		id := pipeline.KeyID(key)
		report.Keys = append(report.Keys, Key{id, Obscure(key), byKey[id], c.keys[id].requests, c.keys[id].lastUsed.UTC()})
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
