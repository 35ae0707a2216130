package fleettest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// A clock is how far a machine's is ahead of the true time. Under synctest all read the
// same time, so a date is shifted by the difference wherever it passes between machines.
type clock struct{ offset atomic.Int64 }

func (c *clock) set(d time.Duration) { c.offset.Store(int64(d)) }
func (c *clock) get() time.Duration  { return time.Duration(c.offset.Load()) }

func (c *clock) aheadOf(other *clock) time.Duration { return c.get() - other.get() }

const reportHeader = "X-Flagpipe-Freshness"

var recordDate = regexp.MustCompile(`\b(at|read|lowered|overridden)=\d+`)

// shiftRecords returns a copy of text in which the dates of every record are later by d.
func shiftRecords(text []byte, d time.Duration) []byte {
	if d == 0 || !bytes.Contains(text, []byte("=")) {
		return bytes.Clone(text)
	}
	return recordDate.ReplaceAllFunc(text, func(word []byte) []byte {
		name, nanoseconds, _ := strings.Cut(string(word), "=")
		return []byte(name + "=" + shiftNumber(nanoseconds, d.Nanoseconds()))
	})
}

// shiftSelector does the same for a relay's selector: name_date_revision_lowered_sum.
func shiftSelector(selector string, d time.Duration) string {
	parts := strings.Split(selector, "_")
	if len(parts) >= 5 {
		parts[1], parts[3] = shiftNumber(parts[1], d.Milliseconds()), shiftNumber(parts[3], d.Milliseconds())
	}
	return strings.Join(parts, "_")
}

// shiftNumber leaves zero, which means never.
func shiftNumber(text string, by int64) string {
	if n, _ := strconv.ParseInt(text, 10, 64); n != 0 {
		return strconv.FormatInt(n+by, 10)
	}
	return text
}
