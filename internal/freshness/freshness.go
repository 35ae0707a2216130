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
)

const (
	header        = "X-Flagpipe-Freshness"
	commentPrefix = "flagpipe "
	cutOff        = "cut-off"

	// maxTravel is the longest that a report is assumed to have been on its way.
	maxTravel = 2 * time.Second
)

// A Report describes its sender's data at the moment it is sent.
type Report struct {
	// Age is how long ago the server confirmed the data, or negative if it never has.
	Age time.Duration
	// CutOff means that the sender is not Valid.
	CutOff bool
	// At is the time of that confirmation by the sender's clock, if it gave one.
	At time.Time
	// ServerDigest is the digest of the data without any relay's overrides.
	ServerDigest string
}

// Of returns the report for data confirmed at a time, which is zero for never.
func Of(confirmedAt time.Time, valid bool) Report {
	if confirmedAt.IsZero() {
		return Report{Age: -1, CutOff: !valid}
	}
	return Report{Age: max(time.Since(confirmedAt), 0), CutOff: !valid}
}

// ConfirmedAt returns the time of confirmation by the receiver's clock, or zero for
// never. The age alone would make the data newer by the time that the report took to
// arrive, and At alone would trust the sender's clock. So At counts as far as it
// agrees with the age.
func (r Report) ConfirmedAt(heardAt time.Time) time.Time {
	if r.Age < 0 {
		return time.Time{}
	}
	latest := heardAt.Add(-r.Age)
	if r.At.IsZero() {
		return latest
	}
	return latest.Add(min(max(r.At.Sub(latest), -maxTravel), 0))
}

// String gives the wire form, such as "age=61000 cut-off at=1798512000000000000 data=0f3a…".
// The age is in milliseconds, and the time in nanoseconds since 1970.
func (r Report) String() string {
	text := "age=-1"
	if r.Age >= 0 {
		text = "age=" + strconv.FormatInt(r.Age.Milliseconds(), 10)
	}
	if r.CutOff {
		text += " " + cutOff
	}
	if !r.At.IsZero() {
		text += " at=" + strconv.FormatInt(r.At.UnixNano(), 10)
	}
	if r.ServerDigest != "" {
		text += " data=" + r.ServerDigest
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

// FromHeader reads what [Report.SetHeader] wrote.
func FromHeader(h http.Header) (Report, bool) { return parse(h.Get(header)) }

// FromComment reads the text after a comment's colon.
func FromComment(comment []byte) (Report, bool) {
	text, ours := strings.CutPrefix(string(comment), commentPrefix)
	if !ours {
		return Report{}, false
	}
	return parse(text)
}

// parse ignores words that it does not know, which a later release may send.
func parse(text string) (r Report, hasAge bool) {
	for word := range strings.FieldsSeq(text) {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "age":
			age, err := time.ParseDuration(value + "ms")
			r.Age, hasAge = age, err == nil
		case "at":
			if nanos, err := strconv.ParseInt(value, 10, 64); err == nil {
				r.At = time.Unix(0, nanos)
			}
		case "data":
			r.ServerDigest = DigestIn(value)
		case cutOff:
			r.CutOff = true
		}
	}
	return r, hasAge
}

var relaySelector = regexp.MustCompile(`^([0-9a-f]{32}\.)?[0-9a-f]{32}$`)

// DigestIn returns the digest of the data without overrides, with which a relay's
// selector ends. For any other server's selector it is empty.
func DigestIn(selector string) string {
	if !relaySelector.MatchString(selector) {
		return ""
	}
	return selector[strings.IndexByte(selector, '.')+1:]
}
