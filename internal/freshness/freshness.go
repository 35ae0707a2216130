// Package freshness is how a flagpipe relay tells a flagpipe client how current
// its data is, in a header and a stream comment that other SDKs ignore.
package freshness

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	header        = "X-Flagpipe-Freshness"
	commentPrefix = "flagpipe "
	cutOff        = "cut-off"
	agePrefix     = "age="
)

// ErrCutOff is wrapped by the status's error while a source reports that it is cut off.
var ErrCutOff = errors.New("cut off")

// A Report describes a relay's data at the moment it is sent.
type Report struct {
	// Age is how long ago the relay's upstream confirmed the data, or negative if it never has.
	Age time.Duration
	// CutOff means that the relay is not Valid.
	CutOff bool
}

// Of returns the report for data confirmed at a time, which is zero for never.
func Of(confirmedAt time.Time, valid bool) Report {
	if confirmedAt.IsZero() {
		return Report{Age: -1, CutOff: !valid}
	}
	return Report{Age: max(time.Since(confirmedAt), 0), CutOff: !valid}
}

// String gives the wire form: "age=" and whole milliseconds, then "cut-off" if so.
func (r Report) String() string {
	text := agePrefix + "-1"
	if r.Age >= 0 {
		text = agePrefix + strconv.FormatInt(r.Age.Milliseconds(), 10)
	}
	if r.CutOff {
		text += " " + cutOff
	}
	return text
}

// SetHeader puts r in a response's headers.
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

// parse ignores words that it does not know, which a later relay may send.
func parse(text string) (r Report, hasAge bool) {
	for word := range strings.FieldsSeq(text) {
		if millis, isAge := strings.CutPrefix(word, agePrefix); isAge {
			age, err := time.ParseDuration(millis + "ms")
			r.Age, hasAge = age, err == nil
		}
		r.CutOff = r.CutOff || word == cutOff
	}
	return r, hasAge
}
