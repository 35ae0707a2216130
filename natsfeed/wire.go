package natsfeed

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	// format changes when an older follower could misread a newer publisher.
	format = 1
	// partsHeader, on every part, gives the number of parts in its record.
	partsHeader = "Flagpipe-Parts"
	// environmentHeader, on every message, is a record with only the environment and the filter.
	environmentHeader = "Flagpipe-Env"
	// maxRecordBytes is the limit that the HTTP transports put on one transfer.
	maxRecordBytes = 256 << 20
)

func beatSubject(stream string) string { return "flagpipe." + stream + ".beat" }

// logPrefix starts every subject that the stream stores.
func logPrefix(stream string) string { return "flagpipe." + stream + ".log." }

type recordKind string

const (
	snapshotRecord recordKind = "snapshot" // all the data at a revision
	deltaRecord    recordKind = "delta"    // the changes that lead to a revision
)

// A recordID names one change set in the stream.
type recordID struct {
	epoch    string
	kind     recordKind
	revision int
}

func (id recordID) subject(stream string, part int) string {
	return fmt.Sprintf("%s%s.%s.%d.%d", logPrefix(stream), id.epoch, id.kind, id.revision, part)
}

// A mark is a revision, and the upstream's name for its data. The selector is
// empty while the publisher is on FDv1.
type mark struct {
	Revision int               `json:"revision"`
	Selector pipeline.Selector `json:"selector"`
}

// is reports whether a holder of selector has exactly this revision's data.
func (m mark) is(selector pipeline.Selector) bool {
	return selector.State != "" && selector == m.Selector
}

// A beat says that the publisher is alive, and what it has stored. Each stands
// alone, so a follower needs only the latest.
type beat struct {
	Format int    `json:"format"`
	Epoch  string `json:"epoch"`
	// Head is the latest revision, and Snapshot the latest that has a snapshot.
	Head     mark `json:"head"`
	Snapshot mark `json:"snapshot"`
	// Oldest is the earliest revision from which the stored deltas lead to Head.
	Oldest int `json:"oldest"`

	// Fault, unless empty, is why the upstream no longer confirms the data.
	Fault string `json:"fault,omitempty"`
	// Provenance is the record of Head's data. Its times are by the publisher's clock, and
	// Age is the time since its ConfirmedAt, or negative if that is zero.
	Provenance pipeline.Provenance `json:"provenance"`
	Age        time.Duration       `json:"ageNanos,omitempty"`
	// An earlier release uses these two in place of Provenance.
	ConfirmedAt   time.Time `json:"confirmedAt"`
	EnvironmentID string    `json:"environmentId,omitempty"`
}

func parseBeat(data []byte) (beat, error) {
	var b beat
	switch err := json.Unmarshal(data, &b); {
	case err != nil:
		return b, fmt.Errorf("%w: a beat does not parse: %w", pipeline.ErrInvalidData, err)
	case b.Format != format:
		return b, fmt.Errorf("%w: the publisher writes format %d, and this follower reads %d", pipeline.ErrInvalidData, b.Format, format)
	case !subjectToken.MatchString(b.Epoch) || b.Oldest < 0 || b.Snapshot.Revision < b.Oldest || b.Head.Revision < b.Snapshot.Revision:
		return b, fmt.Errorf("%w: a beat has a malformed epoch, or revisions out of order", pipeline.ErrInvalidData)
	}
	if b.Provenance.Trust == 0 {
		b.Provenance = pipeline.Provenance{Environment: b.EnvironmentID, ConfirmedAt: b.ConfirmedAt.UTC()}
	}
	b.Provenance.Trust = pipeline.Copied // even with no date, it is neither the server's word nor a flag file
	return b, nil
}
