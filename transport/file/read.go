package file

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

var seed = maphash.MakeSeed()

// A fingerprint differs when the files' content does, or why they cannot be read.
type fingerprint uint64

// A sighting is the files at one moment.
type sighting struct {
	fingerprint fingerprint
	modified    time.Time // the latest of them
	err         error
}

// look reads the files without keeping them.
func (f files) look() sighting { return f.scan(func(int) io.Writer { return io.Discard }) }

func (f files) read() (sighting, []bytes.Buffer) {
	contents := make([]bytes.Buffer, len(f.paths))
	return f.scan(func(i int) io.Writer { return &contents[i] }), contents
}

func (f files) scan(sink func(i int) io.Writer) (s sighting) {
	var hash maphash.Hash
	hash.SetSeed(seed)
	room := f.maxBytes
	for i, path := range f.paths {
		size, modified, err := f.copy(io.MultiWriter(&hash, sink(i)), path, room)
		if err != nil && (!f.optional || !errors.Is(err, fs.ErrNotExist)) {
			return sighting{fingerprint: fingerprint(maphash.String(seed, err.Error())), err: err}
		}
		room -= size
		maphash.WriteComparable(&hash, size)
		if modified.After(s.modified) {
			s.modified = modified
		}
	}
	s.fingerprint = fingerprint(hash.Sum64())
	return s
}

func (f files) copy(dst io.Writer, path string, room int64) (size int64, modified time.Time, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return 0, modified, err
	case !info.Mode().IsRegular(): // opening a pipe could block for good
		return 0, modified, fmt.Errorf("%s: not a regular file", path)
	case info.Size() > room:
		return 0, modified, fmt.Errorf("%s: %w: %w", path, pipeline.ErrInvalidData, tooLarge(f.maxBytes))
	}
	file, err := os.Open(path) //nolint:gosec // reading the user's path is the purpose
	if err != nil {
		return 0, modified, err
	}
	defer func() { _ = file.Close() }()
	size, err = io.Copy(dst, io.LimitReader(file, room))
	if grown := size != info.Size(); grown {
		return size, time.Now(), err
	}
	return size, info.ModTime(), err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("larger than the limit of %d bytes (MaxBytes)", limit)
}
