package wire

import (
	"compress/gzip"
	"context"
	"io"
	"strings"
)

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *cancelOnClose) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// Decoded undoes the response's compression of raw, which is its Body or a
// wrapper of it. net/http could, but would hide from a stream's idle timer the
// bytes that have arrived and do not yet decompress.
func (r Response) Decoded(raw io.Reader) (io.Reader, error) {
	if !strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") {
		return raw, nil
	}
	return gzip.NewReader(raw)
}

// Limit fails a read that goes past MaxBytes.
func (t *Target) Limit(r io.Reader) io.Reader { return &limited{r: r, left: t.MaxBytes, target: t} }

type limited struct {
	r      io.Reader
	left   int64
	target *Target
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	l.left -= int64(n)
	if l.left < 0 {
		return 0, l.target.TooLarge()
	}
	return n, err
}
