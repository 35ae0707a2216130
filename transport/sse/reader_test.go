package sse

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A splitReader's reads take their sizes from a cycle.
type splitReader struct {
	r     io.Reader
	sizes []byte
	reads int
}

func (s *splitReader) Read(p []byte) (int, error) {
	if len(s.sizes) > 0 {
		p = p[:min(len(p), 1+int(s.sizes[s.reads%len(s.sizes)]))]
		s.reads++
	}
	return s.r.Read(p)
}

func readAll(t *testing.T, r *eventReader) (events [][2]string) {
	for {
		switch e, err := r.next(); {
		case err != nil:
			require.ErrorIs(t, err, io.EOF)
			return events
		case !e.comment:
			events = append(events, [2]string{e.name, string(e.data)})
		}
	}
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// plainEvents follows the WHATWG rules as they are written.
func plainEvents(stream string) (events [][2]string) {
	var name, data string
	lines := lineEnd.Split(strings.TrimPrefix(stream, "\uFEFF"), -1)
	for _, line := range lines[:len(lines)-1] {
		field, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			if data != "" {
				events = append(events, [2]string{name, strings.TrimSuffix(data, "\n")})
			}
			name, data = "", ""
		case field == "event":
			name = value
		case field == "data":
			data += value + "\n"
		}
	}
	return events
}

func FuzzEventReader(f *testing.F) {
	f.Add([]byte("\uFEFFevent:a\r\n: comment\rdata\ndata:  x\r\n\r\nevent: b\n\ndata: y\n\ndata: cut\n"), []byte{0}, uint8(0))
	f.Add([]byte("data: one\r\rdata: two\nid: 1\ndata: three\n\n\uFEFFdata: no\n\n"), []byte{3, 1, 20}, uint8(9))
	f.Fuzz(func(t *testing.T, stream, sizes []byte, room uint8) {
		r := newEventReader(&splitReader{r: bytes.NewReader(stream), sizes: sizes}, 1<<30)
		r.buf = make([]byte, 0, room) // so that short input also makes it compact
		require.Equal(t, plainEvents(string(stream)), readAll(t, r))
	})
}

func TestEventsLargerThanTheBuffer(t *testing.T) {
	var stream strings.Builder
	for _, size := range []int{10, bufferSize - 20, bufferSize, 5 * bufferSize, 10, bufferSize / 2, bufferSize / 2} {
		line := "data: " + strings.Repeat("0123456789", size/10) + "\r\n"
		stream.WriteString("event: e\r\n" + line + ": between\r\n" + line + "\r\n")
	}
	for _, sizes := range [][]byte{nil, {255, 6}} {
		r := newEventReader(&splitReader{r: strings.NewReader(stream.String()), sizes: sizes}, 1<<30)
		require.Equal(t, plainEvents(stream.String()), readAll(t, r))
		require.LessOrEqual(t, cap(r.buf), 4*bufferSize, "a huge event's room is given back")
	}
}

// Linear time shows as the same MB/s at both sizes.
func BenchmarkLongLine(b *testing.B) {
	for name, size := range map[string]int{"1MB": 1 << 20, "16MB": 16 << 20} {
		b.Run(name, func(b *testing.B) {
			stream := "data: " + strings.Repeat("x", size) + "\n\n"
			b.SetBytes(int64(size))
			for b.Loop() {
				e, err := newEventReader(&splitReader{r: strings.NewReader(stream), sizes: []byte{255}}, 1<<30).next()
				require.NoError(b, err)
				require.Len(b, e.data, size)
			}
		})
	}
}
