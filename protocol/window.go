package protocol

import (
	"errors"
	"io"
	"slices"
)

const windowSize = 64 << 10

// A window buffers a body for jsontext, which reads 4 KiB at a time, and keeps
// the recent bytes. An FDv1 object's version is inside it, so the scanner walks
// through the object and then takes its bytes from here: one pass, and no copy
// of the whole body.
type window struct {
	r       io.Reader
	err     error
	buf     []byte
	base    int64 // the offset in the body of buf[0]
	next    int   // the first byte of buf that jsontext has not been given
	keep    int64 // the offset of the first byte still wanted
	keeping bool
}

func (w *window) Read(p []byte) (int, error) {
	for w.next == len(w.buf) {
		if w.err != nil {
			return 0, w.err
		}
		w.fill()
	}
	n := copy(p, w.buf[w.next:])
	w.next += n
	return n, nil
}

func (w *window) fill() {
	if len(w.buf) == cap(w.buf) {
		drop := len(w.buf)
		if w.keeping {
			drop = int(w.keep - w.base)
		}
		w.buf = w.buf[:copy(w.buf, w.buf[drop:])]
		w.base, w.next = w.base+int64(drop), len(w.buf)
		w.buf = slices.Grow(w.buf, max(len(w.buf), windowSize-len(w.buf)))
	}
	var n int
	n, w.err = w.r.Read(w.buf[len(w.buf):cap(w.buf)])
	w.buf = w.buf[:len(w.buf)+n]
}

// keepFrom says that no byte before offset will be wanted, and that those after
// it may be. Offsets must not decrease, and the first must be given before
// anything is read.
func (w *window) keepFrom(offset int64) { w.keep, w.keeping = offset, true }

// release returns the bytes kept, up to offset, and keeps from there on.
func (w *window) release(offset int64) []byte {
	span := w.buf[w.keep-w.base : offset-w.base]
	w.keep = offset
	return span
}

// failure returns the reader's error, unless that is the end of the body.
func (w *window) failure() error {
	if errors.Is(w.err, io.EOF) {
		return nil
	}
	return w.err
}
