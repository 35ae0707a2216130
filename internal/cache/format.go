package cache

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Every release must read every version of the format that was released before it.
//
// A number is a signed varint, as [binary.AppendVarint] writes it. A text is its length as
// a number, and then its bytes. Version 2 has, in order:
//
//  1. "flagpipe-cache 2" and a line feed.
//  2. The SHA-256 of the scope, 32 bytes. The preset's scope is the hexadecimal SHA-256 of
//     three lines: the key or CacheScope, the stream URL's query, and the poll URL's query.
//  3. The record, as a text. Version 1 has only the time of confirmation, as a number of
//     nanoseconds since 1970.
//  4. The selector's state (text) and version (number).
//  5. The count of items, and for each its kind, key, version and JSON.
//  6. The CRC-32C of all of the above, 4 bytes, big-endian.
const (
	magic   = "flagpipe-cache "
	version = 2

	checksumSize = 4
	bufferSize   = 64 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errNotOurs = errors.New("damaged, or not a flagpipe cache: it will be kept under a name with " + keptSuffix + " added")
	errCut     = errors.New("damaged: it is cut short or a length in it is wrong")
)

type header struct {
	scope    [sha256.Size]byte
	record   pipeline.Provenance
	selector pipeline.Selector
}

func (h header) with(items []pipeline.Change) pipeline.ChangeSet {
	return pipeline.ChangeSet{Intent: pipeline.Full, Changes: items, Selector: h.selector, Provenance: h.record}
}

func encode(dst io.Writer, h header, items []pipeline.Change) error {
	sum := crc32.New(castagnoli)
	w := bufio.NewWriterSize(io.MultiWriter(dst, sum), bufferSize)

	b := fmt.Appendf(nil, "%s%d\n", magic, version)
	b = append(b, h.scope[:]...)
	record, _ := h.record.MarshalText()
	b = appendText(b, record)
	b = appendText(b, h.selector.State)
	b = binary.AppendVarint(b, int64(h.selector.Version))
	b = binary.AppendVarint(b, int64(len(items)))
	_, _ = w.Write(b) // Flush reports the first error
	for _, item := range items {
		b = appendText(b[:0], item.Kind)
		b = appendText(b, item.Key)
		b = binary.AppendVarint(b, int64(item.Version))
		_, _ = w.Write(appendText(b, item.Object))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := dst.Write(sum.Sum(nil))
	return err
}

func appendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// decode reads a file of the given size. It calls wanted once it has the header,
// which the checksum has not yet vouched for, and stops if that returns an error.
func decode(src io.Reader, size int64, wanted func(header) error) (header, []pipeline.Change, error) {
	sum := crc32.New(castagnoli)
	body := &io.LimitedReader{R: src, N: size - checksumSize}
	if size <= int64(len(magic))+checksumSize {
		body.N = size // no cache is this short, and every byte helps to tell whether it was one
	}
	d := decoder{Reader: bufio.NewReaderSize(io.TeeReader(body, sum), bufferSize), unread: body}
	if size == 0 {
		return header{}, nil, errors.New("damaged: it is empty")
	}
	format, err := d.readVersion()
	if err != nil {
		return header{}, nil, err
	}

	var h header
	d.fill(h.scope[:])
	if format == 1 {
		h.record = pipeline.Provenance{Trust: pipeline.Copied, ConfirmedAt: time.Unix(0, d.int())}
	} else if text := d.text(); d.err == nil && h.record.UnmarshalText(text) != nil {
		d.err = errors.New("damaged: its record cannot be read")
	}
	h.selector = pipeline.Selector{State: d.string(), Version: int(d.int())}
	if format == 1 && strings.Contains(h.selector.State, ".") { // its items have a relay's overrides among them
		h.record.Digest = freshness.DigestIn(h.selector.State)
	}
	if d.err == nil {
		d.err = wanted(h)
	}
	count := d.length()
	changes := make([]pipeline.Change, 0, min(count, size/256)) // a damaged count must not size this
	for ; count > 0 && d.err == nil; count-- {
		changes = append(changes, pipeline.Put(d.kind(), d.string(), int(d.int()), d.bytes()))
	}
	if d.err != nil {
		return header{}, nil, d.err
	}

	var stored uint32
	if d.remaining() > 0 || binary.Read(src, binary.BigEndian, &stored) != nil || stored != sum.Sum32() {
		return header{}, nil, errors.New("damaged: its checksum does not match")
	}
	return h, changes, nil
}

// A decoder's first error sticks, and makes every later read give a zero value.
type decoder struct {
	*bufio.Reader
	unread  *io.LimitedReader
	scratch []byte
	err     error
}

func (d *decoder) readVersion() (int, error) {
	line, err := d.ReadSlice('\n')
	number, ours := strings.CutPrefix(string(line), magic)
	if err != nil && (ours || strings.HasPrefix(magic, string(line))) {
		return 0, errCut
	}
	switch found, err := strconv.Atoi(strings.TrimSuffix(number, "\n")); {
	case !ours || err != nil:
		return 0, errNotOurs
	case found < 1 || found > version:
		return 0, fmt.Errorf("unknown format version %d: this release reads up to version %d", found, version)
	default:
		return found, nil
	}
}

func (d *decoder) remaining() int64 { return d.unread.N + int64(d.Buffered()) }

func (d *decoder) int() int64 {
	n, err := binary.ReadVarint(d)
	if d.err != nil {
		return 0
	}
	if err != nil {
		d.err = errCut
	}
	return n
}

// length reads a number that cannot be more than the bytes that are left.
func (d *decoder) length() int64 {
	n := d.int()
	if d.err == nil && (n < 0 || n > d.remaining()) {
		d.err = errCut
	}
	if d.err != nil {
		return 0
	}
	return n
}

func (d *decoder) fill(b []byte) []byte {
	if _, err := io.ReadFull(d, b); err != nil && d.err == nil {
		d.err = errCut
	}
	return b
}

func (d *decoder) bytes() []byte { return d.fill(make([]byte, d.length())) }

func (d *decoder) text() []byte {
	d.scratch = append(d.scratch[:0], make([]byte, d.length())...)
	return d.fill(d.scratch)
}

func (d *decoder) string() string { return string(d.text()) }

func (d *decoder) kind() pipeline.Kind {
	text := d.text()
	if pipeline.Kind(text) == pipeline.KindFlag {
		return pipeline.KindFlag // one string for nearly every item
	}
	return pipeline.Kind(text)
}
