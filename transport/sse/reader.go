package sse

import (
	"bytes"
	"errors"
	"io"
)

const (
	bufferSize     = 64 << 10
	maxCachedNames = 16
	maxNameLength  = 64 // longer than any name that means something
)

var (
	errEventTooLarge = errors.New("event too large")
	byteOrderMark    = []byte("\uFEFF")
)

// An event is a dispatched event, or a comment between two.
type event struct {
	name    string
	data    []byte // or the comment's text; valid until the next call of next
	comment bool
}

// An eventReader splits a stream into events by the WHATWG rules. An event's
// data stays in the read buffer; only a second data line is moved, up against
// the first. It knows nothing of IDs or reconnecting.
type eventReader struct {
	r     io.Reader
	err   error
	limit int64 // of an event's data, and of any line

	buf    []byte
	pos    int // the first byte not yet parsed
	lf, cr int // buf[pos:lf] has no LF, and buf[pos:cr] no CR: no byte is searched twice

	pastFirstLine bool
	afterCR       bool // an LF now is the rest of a CRLF
	sawField      bool // a line was one that an event stream may have
	sawUnknown    bool

	name           string
	from, to       int // the data so far is buf[from:to]
	hasData        bool
	size, lastSize int64 // the bytes of this event's name and data lines so far, and of the last event's
	reads          int
	names          map[string]string // so that each name is allocated once
}

func newEventReader(r io.Reader, limit int64) *eventReader {
	return &eventReader{r: r, limit: limit, buf: make([]byte, 0, bufferSize), names: map[string]string{}}
}

// next returns the reader's error, io.EOF included, once no whole event is left.
func (r *eventReader) next() (event, error) {
	for {
		start, end, err := r.line()
		if err != nil {
			return event{}, err
		}
		switch {
		case start == end:
			e, dispatch := event{name: r.name, data: r.buf[r.from:r.to]}, r.hasData
			r.name, r.from, r.to, r.hasData = "", 0, 0, false
			r.lastSize, r.size = r.size, 0
			if dispatch {
				return e, nil
			}
		case r.buf[start] == ':':
			r.sawField = true
			if r.name == "" && !r.hasData {
				return event{comment: true, data: r.buf[start+1 : end]}, nil
			}
		default:
			r.field(start, end)
		}
	}
}

func (r *eventReader) field(start, end int) {
	name, value, _ := bytes.Cut(r.buf[start:end], []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "data":
		if r.hasData {
			r.buf[r.to] = '\n'
			r.to += 1 + copy(r.buf[r.to+1:], value)
		} else {
			r.from, r.to, r.hasData = end-len(value), end, true
		}
	case "event":
		r.name = r.intern(value)
	case "id", "retry":
		r.sawField = true
		return
	default:
		r.sawUnknown = true
		return
	}
	r.sawField = true
	r.size += int64(end - start)
}

func (r *eventReader) intern(text []byte) string {
	name, known := r.names[string(text)]
	if !known {
		name = string(text)
		if len(r.names) < maxCachedNames && len(name) <= maxNameLength {
			r.names[name] = name
		}
	}
	return name
}

// line returns the bounds in buf of the next whole line.
func (r *eventReader) line() (start, end int, err error) {
	for {
		if r.afterCR && r.pos < len(r.buf) {
			r.afterCR = false
			if r.buf[r.pos] == '\n' {
				r.pos++
			}
		}
		r.lf, r.cr = r.seek(r.lf, '\n'), r.seek(r.cr, '\r')
		start, end = r.pos, min(r.lf, r.cr)
		if int64(r.to-r.from+end-start-len("data: ")) > r.limit {
			return 0, 0, errEventTooLarge
		}
		if end < len(r.buf) {
			r.pos, r.afterCR = end+1, r.buf[end] == '\r'
			if !r.pastFirstLine && bytes.HasPrefix(r.buf[start:end], byteOrderMark) {
				start += len(byteOrderMark)
			}
			r.pastFirstLine = true
			return start, end, nil
		}
		if r.err != nil {
			return 0, 0, r.err
		}
		r.fill()
	}
}

// seek returns the index of the first b that is not yet parsed, or len(buf).
func (r *eventReader) seek(searched int, b byte) int {
	from := max(searched, r.pos)
	if i := bytes.IndexByte(r.buf[from:], b); i >= 0 {
		return from + i
	}
	return len(r.buf)
}

func (r *eventReader) fill() {
	live := r.to - r.from + len(r.buf) - r.pos
	if live == 0 || len(r.buf) == cap(r.buf) {
		r.compact(live)
	}
	r.reads++
	var n int
	n, r.err = r.r.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf = r.buf[:len(r.buf)+n]
}

// compact moves the live bytes to the front of a buffer with at least as much
// room again. It also gives back the room that one huge event needed.
func (r *eventReader) compact(live int) {
	dst := r.buf[:0]
	if size := max(bufferSize, 2*live); size > cap(dst) || size < cap(dst)/4 {
		dst = make([]byte, 0, size)
	}
	dst = append(dst, r.buf[r.from:r.to]...)
	r.from, r.to = 0, len(dst)
	moved := r.pos - len(dst)
	r.buf = append(dst, r.buf[r.pos:]...)
	r.pos, r.lf, r.cr = r.pos-moved, r.lf-moved, r.cr-moved
}

// midEvent reports whether the stream stopped inside an event.
func (r *eventReader) midEvent() bool {
	_, size := r.partial()
	return size > 0
}

// partial describes the event that has begun to arrive: as much of its name as has
// come, and its size, which is zero if none has begun.
func (r *eventReader) partial() (name string, size int64) {
	tail := r.buf[r.pos:]
	begins := func(field string) bool {
		n := min(len(tail), len(field))
		return string(tail[:n]) == field[:n]
	}
	switch {
	case begins("data:"):
		return r.name, r.size + int64(len(tail))
	case begins("event:"):
		value := bytes.TrimPrefix(tail[min(len(tail), len("event:")):], []byte(" "))
		return string(value[:min(len(value), maxNameLength)]), r.size + int64(len(tail))
	default:
		return r.name, r.size
	}
}

// sawOther reports whether anything came that no event stream would have.
func (r *eventReader) sawOther() bool { return r.sawUnknown || r.pos < len(r.buf) }
