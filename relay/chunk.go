package relay

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A chunk is bytes that many responses have in common, such as a page of flags or
// one change. It is compressed once, so a change costs only its own chunk.
type chunk struct {
	plain []byte

	deflateOnce sync.Once
	deflated    []byte
}

func text(s string) *chunk { return &chunk{plain: []byte(s)} }

// compressionLevel takes about a third of the default's time on flags, for a tenth more bytes.
const compressionLevel = 2

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, compressionLevel) // the level is valid
	return w
}}

// blocks returns the chunk as DEFLATE blocks. They refer to nothing before them, end
// on a byte, and do not end the stream, so any other chunk's may follow.
func (c *chunk) blocks() []byte {
	c.deflateOnce.Do(func() {
		var out bytes.Buffer
		w := compressors.Get().(*flate.Writer)
		defer compressors.Put(w)
		w.Reset(&out)
		_, _ = w.Write(c.plain) // a Buffer takes everything
		_ = w.Flush()
		c.deflated = bytes.Clone(out.Bytes()) // without the spare capacity
	})
	return c.deflated
}

// The fixed parts of a gzip stream, from RFC 1952 and RFC 1951.
var (
	gzipHeader      = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}
	emptyFinalBlock = []byte{1, 0, 0, 0xff, 0xff}
)

// gzipEnd returns what follows the chunks' blocks in a gzip stream.
func gzipEnd(chunks iter.Seq[*chunk]) []byte {
	var sum, size uint32
	for c := range chunks {
		sum = crc32.Update(sum, crc32.IEEETable, c.plain)
		size += uint32(len(c.plain)) //nolint:gosec // the format has the size modulo 2^32
	}
	end := bytes.Clone(emptyFinalBlock)
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(end, sum), size)
}

// compressAll compresses the chunks that have not been, on every core.
func compressAll(chunks []*chunk) {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for _, c := range chunks {
		workers.Go(func() error {
			c.blocks()
			return nil
		})
	}
	_ = workers.Wait()
}
