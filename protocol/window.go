package protocol

import (
	"errors"
	"io"
)

const windowSize = 64 << 10

// A window holds the part of a document that is being read: all of one that is
// in memory, and of a body only the latest bytes.
type window struct {
	buf []byte
	pos int // the first byte of buf not yet read

	body    io.Reader // nil when the document is in memory
	readErr error
	dropped int64 // how many bytes of the body came before buf

	marked bool // buf[mark:pos] is still wanted
	mark   int
}

// fill reads more of the body, or reports false if it has ended. It may move the
// bytes in buf. A value that was not whole is scanned again from its start, so
// fill at least doubles the unread bytes: that keeps the work linear.
func (w *window) fill() bool {
	if w.body == nil || w.readErr != nil {
		return false
	}
	want := max(len(w.buf)-w.pos, 1)
	if cap(w.buf)-len(w.buf) < want {
		w.makeRoom()
	}
	for got := 0; got < want && w.readErr == nil; {
		var n int
		n, w.readErr = w.body.Read(w.buf[len(w.buf):cap(w.buf)])
		w.buf = w.buf[:len(w.buf)+n]
		got += n
	}
	return true
}

// makeRoom moves the bytes still wanted to the front of a buffer with at least
// as much room again.
func (w *window) makeRoom() {
	from := w.pos
	if w.marked {
		from = w.mark
	}
	wanted := w.buf[from:]
	if 2*len(wanted) >= cap(w.buf) {
		w.buf = make([]byte, 0, max(2*cap(w.buf), windowSize))
	}
	w.buf = append(w.buf[:0], wanted...)
	w.pos, w.mark, w.dropped = w.pos-from, 0, w.dropped+int64(from)
}

// failure returns the reader's error, unless that is the end of the body.
func (w *window) failure() error {
	if errors.Is(w.readErr, io.EOF) {
		return nil
	}
	return w.readErr
}
