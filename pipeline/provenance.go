package pipeline

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// ClockAllowance is how far the clocks of two machines may differ. A copy that is dated
// further ahead than this counts as [Unconfirmed].
const ClockAllowance = 5 * time.Second

// Trust says on whose word the data is held.
type Trust int

// The levels of trust, from the least. The zero Trust is that of no data. In a change
// set it leaves the level to the loop: see [ChangeSet.Provenance].
const (
	// Unconfirmed data is not known to have come from a server, as a flag file's is not.
	Unconfirmed Trust = iota + 1
	// Copied data is the server's, and has come through a cache, a relay or the like.
	Copied
	// Firsthand data is the server's own word.
	Firsthand
)

// A Provenance is the record that a copy of the flags carries: whose they are, and how
// recent. Whatever stores or passes on the items should keep it, most easily as text.
// A zero field is unknown.
type Provenance struct {
	// Environment is the environment's ID, and Filter the [FilterID] of its payload filter, if any.
	Environment, Filter string
	// Verified means that a source which accepted the SDK key has named Environment.
	// The loop sets it from [Result.EnvironmentID].
	Verified bool

	Trust Trust
	// ConfirmedAt is when the server last vouched for the data.
	ConfirmedAt time.Time
	// ReadAt is for a copy that had no date: it is no newer than the moment it was read.
	ReadAt time.Time

	// Revision is the server's number for this state of all the data. Only FDv2 has one.
	Revision int
	// LoweredAt is when the server was last seen to lower a version, or to delete an item.
	LoweredAt time.Time
	// Traced means that LoweredAt has been kept up, so a zero one means never.
	Traced bool
	// Digest is that of the server's own items, from a relay that may serve others in their place.
	Digest string
	// OverriddenAt is set if a relay's overrides are among the items, each marked as one.
	// It is when that relay's overrides last changed. The loop takes them out of the data.
	OverriddenAt time.Time
}

// FilterID names a payload filter without giving it away, as a URL's query may be a
// secret. It is empty for no filter.
func FilterID(filter string) string {
	if filter == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(filter))
	return hex.EncodeToString(sum[:8])
}

// AsCopy returns p as it stands for anyone who gets the data from its holder.
func (p Provenance) AsCopy() Provenance {
	p.Trust, p.Verified = min(p.Trust, Copied), false
	return p
}

// ByOurClock converts p's times from the sender's clock to this machine's, however much the
// two differ. p arrived at heardAt, and age is how old the sender said that the data was.
// A delay of up to [ClockAllowance] is taken as time in transit, and moves nothing.
func (p Provenance) ByOurClock(age time.Duration, heardAt time.Time) Provenance {
	if p.ConfirmedAt.IsZero() {
		return p
	}
	ahead := p.ConfirmedAt.Sub(heardAt.Add(-age))
	shift := min(max(ahead, -ClockAllowance), 0) - ahead
	for _, t := range []*time.Time{&p.ConfirmedAt, &p.ReadAt, &p.LoweredAt} {
		if !t.IsZero() {
			*t = t.Add(shift)
		}
	}
	return p
}

// MarshalText gives [Provenance.AsCopy] as words of ASCII, such as
// "at=1798512000000000000 env=6a1f rev=41 traced". It never fails.
func (p Provenance) MarshalText() ([]byte, error) {
	var words []string
	add := func(name, value string) {
		if value != "" && value != "0" {
			words = append(words, name+"="+url.QueryEscape(value))
		}
	}
	addTime := func(name string, t time.Time) {
		if !t.IsZero() {
			add(name, strconv.FormatInt(t.UnixNano(), 10))
		}
	}
	addTime("at", p.ConfirmedAt)
	add("data", p.Digest)
	add("env", p.Environment)
	add("filter", p.Filter)
	addTime("read", p.ReadAt)
	add("rev", strconv.Itoa(p.Revision))
	addTime("lowered", p.LoweredAt)
	addTime("overridden", p.OverriddenAt)
	if p.Traced {
		words = append(words, "traced")
	}
	return []byte(strings.Join(words, " ")), nil
}

// UnmarshalText reads what [Provenance.MarshalText] wrote. It ignores words that it
// does not know, which a later release may write.
func (p *Provenance) UnmarshalText(text []byte) error {
	read := Provenance{Trust: Unconfirmed}
	for word := range strings.FieldsSeq(string(text)) {
		var err error
		switch name, value, _ := strings.Cut(word, "="); name {
		case "at":
			read.ConfirmedAt, err = parseTime(value)
		case "data":
			read.Digest, err = url.QueryUnescape(value)
		case "env":
			read.Environment, err = url.QueryUnescape(value)
		case "filter":
			read.Filter, err = url.QueryUnescape(value)
		case "read":
			read.ReadAt, err = parseTime(value)
		case "rev":
			read.Revision, err = strconv.Atoi(value)
		case "lowered":
			read.LoweredAt, err = parseTime(value)
		case "overridden":
			read.OverriddenAt, err = parseTime(value)
		case "traced":
			read.Traced = true
		}
		if err != nil {
			return fmt.Errorf("%w: the copy's record has the malformed word %.40q", ErrInvalidData, word)
		}
	}
	if !read.latest().IsZero() {
		read.Trust = Copied
	}
	*p = read
	return nil
}

func parseTime(nanoseconds string) (time.Time, error) {
	n, err := strconv.ParseInt(nanoseconds, 10, 64)
	return time.Unix(0, n), err
}

// latest is the latest time at which the data may have been confirmed.
func (p Provenance) latest() time.Time { return later(p.ConfirmedAt, p.ReadAt) }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
