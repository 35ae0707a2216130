// Package freshness is the wire form in which a flagpipe relay and a flagpipe client
// tell each other how current their data is: a header and a stream comment, which
// other SDKs and servers ignore.
package freshness

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	header        = "X-Flagpipe-Freshness"
	commentPrefix = "flagpipe "
	cutOff        = "cut-off"
	verified      = "verified"
)

// A Report describes its sender's data at the moment it is sent.
type Report struct {
	// Provenance has its times by the clock of whoever holds the Report.
	pipeline.Provenance
	// CutOff means that the sender is not Valid.
	CutOff bool
	// VersionSum is that of the sender's snapshot. Only a peer is told it.
	VersionSum int64
}

// String gives the wire form, such as "age=61000 cut-off at=1798512000000000000 data=0f3a…".
// The age is in milliseconds, or -1 for never. The rest is the text of the Provenance.
func (r Report) String() string {
	text := "age=-1"
	if !r.ConfirmedAt.IsZero() {
		text = "age=" + strconv.FormatInt(max(time.Since(r.ConfirmedAt), 0).Milliseconds(), 10)
	}
	if r.CutOff {
		text += " " + cutOff
	}
	if record, _ := r.MarshalText(); len(record) > 0 {
		text += " " + string(record)
	}
	if r.Verified {
		text += " " + verified
	}
	if r.VersionSum != 0 {
		text += " sum=" + strconv.FormatInt(r.VersionSum, 10)
	}
	return text
}

// SetHeader puts r in the headers of a request or a response.
func (r Report) SetHeader(h http.Header) { h.Set(header, r.String()) }

// AppendComment appends r as a whole comment line of an event stream. It belongs
// between two events.
func (r Report) AppendComment(b []byte) []byte {
	return append(b, ":"+commentPrefix+r.String()+"\n"...)
}

// FromHeader reads what [Report.SetHeader] has just written.
func FromHeader(h http.Header) (Report, bool) { return parse(h.Get(header)) }

// IsFlagpipe reports whether a request's headers are a flagpipe client's.
func IsFlagpipe(h http.Header) bool {
	_, valid := FromHeader(h)
	return valid
}

// FromComment reads the text after the colon of a comment that has just come.
func FromComment(comment []byte) (Report, bool) {
	text, ours := strings.CutPrefix(string(comment), commentPrefix)
	if !ours {
		return Report{}, false
	}
	return parse(text)
}

// WithoutAge returns what a comment says apart from the age, which changes by itself.
func WithoutAge(comment []byte) string {
	_, rest, _ := strings.Cut(strings.TrimPrefix(string(comment), commentPrefix), " ")
	return rest
}

// parse ignores words that it does not know, which a later release may send.
func parse(text string) (r Report, hasAge bool) {
	_ = r.UnmarshalText([]byte(text)) // the age is enough without it
	age := time.Duration(-1)
	for word := range strings.FieldsSeq(text) {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "age":
			var err error
			age, err = time.ParseDuration(value + "ms")
			hasAge = err == nil
		case "sum":
			r.VersionSum, _ = strconv.ParseInt(value, 10, 64)
		case cutOff:
			r.CutOff = true
		case verified:
			r.Verified = true
		}
	}
	now := time.Now()
	if age >= 0 && r.ConfirmedAt.IsZero() {
		r.ConfirmedAt = now.Add(-age)
	}
	r.Provenance, r.Trust = r.ByOurClock(age, now), pipeline.Copied
	return r, hasAge
}

// Compare stands for a comparison of items, where only their digests and the sums of their versions are known.
// A digest can come round again. At an earlier revision it is not the same data, since the
// states in between are still to come.
func Compare(offered, held Report) pipeline.Comparison {
	same := offered.Digest == held.Digest && (offered.Revision == 0 || offered.Revision >= held.Revision)
	return pipeline.Comparison{Same: same, Higher: offered.VersionSum > held.VersionSum, Lower: offered.VersionSum < held.VersionSum}
}

var bareSelector = regexp.MustCompile(`^([0-9a-f]{32}\.)?[0-9a-f]{32}$`)

// DigestIn returns the digest of the data without overrides, with which a relay's name
// for its content ends. For any other text it is empty.
func DigestIn(name string) string {
	if !bareSelector.MatchString(name) {
		return ""
	}
	return name[strings.IndexByte(name, '.')+1:]
}
