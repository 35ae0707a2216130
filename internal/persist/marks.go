package persist

import (
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// The marks are deleted flags, which no SDK evaluates or lists, and which earlier releases
// leave alone. Each has its value as its version, so the store declines a lower one.
const markPrefix = "$flagpipe-"

var (
	// filledID is missing from a store that has been emptied, or that another SDK has rewritten.
	filledID   = markID("empty")
	dateID     = markID("confirmed")
	loweredID  = markID("lowered")
	revisionID = markID("revision")
	// tracedID and revisedID have the dates up to which the two above were kept. They
	// fall behind when a writer that knows neither moves the date.
	tracedID  = markID("traced")
	revisedID = markID("revised")
	// turnID rises with each batch of writes, and is odd while one is under way.
	turnID = markID("turn")
	// mixedID has the last turn that left an item in doubt, which may be older than the date.
	mixedID = markID("mixed")

	recordIDs = []pipeline.ItemID{revisionID, revisedID, tracedID, loweredID, dateID}
)

// ownerPrefix is followed by the environment and the filter, which no version can hold.
const ownerPrefix = markPrefix + "of-"

// epoch is the start of 1999. Some SDKs read a version into 32 bits, and the seconds
// since then fit until 2067.
const epoch = 915148800

func markID(name string) pipeline.ItemID {
	return pipeline.ItemID{Kind: pipeline.KindFlag, Key: markPrefix + name}
}

func mark(id pipeline.ItemID, value int) pipeline.Change {
	return pipeline.Delete(id.Kind, id.Key, value)
}

func isMark(item pipeline.Change) bool {
	return item.Deleted && strings.HasPrefix(item.Key, markPrefix)
}

// ownerID returns the mark that names p's environment and filter. If p has neither, it returns filledID.
func ownerID(p pipeline.Provenance) pipeline.ItemID {
	text, _ := pipeline.Provenance{Environment: p.Environment, Filter: p.Filter}.MarshalText() // it never fails
	if len(text) == 0 {
		return filledID
	}
	return pipeline.ItemID{Kind: pipeline.KindFlag, Key: ownerPrefix + url.QueryEscape(string(text))}
}

// owner returns whose flags the store holds. Of several, it prefers one that is foreign to own.
func (m items) owner(own pipeline.Provenance) (owner pipeline.Provenance) {
	for id := range m {
		if escaped, found := strings.CutPrefix(id.Key, ownerPrefix); found && !owner.IsForeignTo(own) {
			text, _ := url.QueryUnescape(escaped)
			_ = owner.UnmarshalText([]byte(text)) // a malformed mark names nobody
		}
	}
	return owner
}

// checkOwner refuses a store of another environment, by name. In the error, "held" is the store's.
func checkOwner(owner, own pipeline.Provenance) error {
	if err := own.AsCopy().MayReplace(owner, pipeline.Comparison{Same: true}); err != nil {
		return fmt.Errorf("the persistent store is not used (give each environment a prefix of its own, or empty it): %w", err)
	}
	return nil
}

func (m items) has(id pipeline.ItemID) bool { return m.get(id).Version > 0 }

func (m items) isMixed() bool { return m.has(mixedID) && m[mixedID].Version >= m.get(turnID).Version }

// time returns zero for a mark that is missing.
func (m items) time(id pipeline.ItemID) time.Time {
	if !m.has(id) {
		return time.Time{}
	}
	return time.Unix(epoch+int64(m[id].Version), 0)
}

// record returns the store's record, without its owner. A time from a clock that is wrong
// counts as unknown, since waiting for it would stop every write.
func (m items) record() pipeline.Provenance {
	p := pipeline.Provenance{Trust: pipeline.Copied}
	limit, date := roundUp(time.Now().Add(pipeline.ClockAllowance)), m.time(dateID)
	if date.IsZero() || date.After(limit) {
		return p
	}
	p.ConfirmedAt, p.Traced = date, m.time(tracedID).Equal(date)
	if lowered := m.time(loweredID); !lowered.After(limit) {
		p.LoweredAt = lowered
	}
	if m.time(revisedID).Equal(date) {
		p.Revision = max(m.get(revisionID).Version, 0)
	}
	return p
}

// marksOf returns the marks of a record. The date comes after those that it vouches for.
func marksOf(p pipeline.Provenance) []pipeline.Change {
	var marks []pipeline.Change
	addTime := func(id pipeline.ItemID, t time.Time) {
		if !t.IsZero() {
			marks = append(marks, mark(id, secondsOf(t)))
		}
	}
	if owner := ownerID(p); owner != filledID {
		marks = append(marks, mark(owner, 1))
	}
	addTime(loweredID, p.LoweredAt)
	if p.Traced {
		addTime(tracedID, p.ConfirmedAt)
	}
	if p.Revision > 0 && p.Revision <= math.MaxInt32 {
		marks = append(marks, mark(revisionID, p.Revision))
		addTime(revisedID, p.ConfirmedAt)
	}
	addTime(dateID, p.ConfirmedAt)
	return append(marks, mark(filledID, 1))
}

func secondsOf(t time.Time) int { return int(roundUp(t).Unix() - epoch) }

// roundUp gives the date of data confirmed at t. It is never earlier than t.
func roundUp(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }
