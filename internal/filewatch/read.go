package filewatch

import (
	"errors"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A file system with coarse times can hide a save, so files that look unchanged
// are still read at this many bytes a second, and at least once a minute.
const rereadRate = 64 << 10

var seed = maphash.MakeSeed()

// A reading is the files at one moment.
type reading struct {
	fingerprint uint64 // of their content, or of why they cannot be read
	contents    [][]byte
	infos       []fs.FileInfo // nil for a file that cannot be opened
	modified    time.Time     // the latest of them
	rereadAt    time.Time
	err         error
}

func (f Files) read() reading {
	r := reading{contents: make([][]byte, len(f.Paths))}
	var size int64
	for i, path := range f.Paths {
		info, err := stat(path)
		r.infos = append(r.infos, info)
		switch {
		case err != nil:
		case info.Size() > f.MaxBytes-size:
			err = &fs.PathError{Op: "read", Path: path, Err: f.TooLarge}
		default:
			size += info.Size()
			r.contents[i], err = os.ReadFile(path) //nolint:gosec // reading the user's path is the purpose
			if info.ModTime().After(r.modified) {
				r.modified = info.ModTime()
			}
		}
		if err != nil && (!f.Optional || !errors.Is(err, fs.ErrNotExist)) {
			r.err, r.fingerprint = err, maphash.String(seed, err.Error())
			break
		}
		r.fingerprint = maphash.Comparable(seed, struct {
			before, content   uint64
			missing, noFolder bool
		}{r.fingerprint, maphash.Bytes(seed, r.contents[i]), err != nil, err != nil && !HasFolder(path)})
	}
	r.rereadAt = time.Now().Add(min(time.Duration(size/rereadRate)*time.Second, time.Minute))
	return r
}

// HasFolder reports whether the folder of a file is there.
func HasFolder(path string) bool {
	_, err := os.Stat(filepath.Dir(path))
	return err == nil
}

// mayDiffer reports, without reading them, whether the files need reading again.
func (f Files) mayDiffer(r reading) bool {
	for i, was := range r.infos {
		is, _ := stat(f.Paths[i])
		if (is == nil) != (was == nil) || is != nil && !unchanged(is, was) {
			return true
		}
	}
	return !time.Now().Before(r.rereadAt)
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && changeTime(a) == changeTime(b)
}

// stat opens the file, since NFS answers a bare stat from its cache.
func stat(path string) (fs.FileInfo, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe could block for good
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	file, err := os.Open(path) //nolint:gosec // reading the user's path is the purpose
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return file.Stat()
}
