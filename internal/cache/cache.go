// Package cache keeps one snapshot in a file, so that a process can start
// during an outage. Whenever a writer dies, the file is a whole one.
package cache

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// A temporary file this old belongs to a writer that was killed.
	orphanAge = 10 * time.Minute
	maxLinks  = 40

	keptSuffix = ".kept-"
)

// ErrMissing means that there is no file yet.
var ErrMissing = errors.New("no cache file")

var errNotRegular = errors.New("the path is not a regular file")

// A File is a cache at a path, for the data of one scope.
type File struct{ Path, Scope string }

// Read returns the data as a Full. A maxAge of zero
// means no limit. The error says why the file cannot be used.
func (f File) Read(maxAge time.Duration) (pipeline.ChangeSet, error) {
	// The header is judged last, so that damage to it is reported as damage.
	h, changes, err := f.decode(func(header) error { return nil })
	switch age := time.Since(h.record.ConfirmedAt); {
	case err != nil:
	case h.scope != f.scope():
		err = errors.New("of another scope: it was written for another key, filter or Cache.Scope")
	case maxAge > 0 && age > maxAge:
		err = fmt.Errorf("too old: confirmed %v ago, and MaxAge is %v", age.Round(time.Second), maxAge)
	default:
		return h.with(changes), nil
	}
	return pipeline.ChangeSet{}, err
}

// IsOfScope reports whether the file's header has f's scope. It reads no further.
func (f File) IsOfScope() bool {
	scope, found := scopeIn(f.Path)
	return found && scope == f.scope()
}

func scopeIn(path string) (scope [sha256.Size]byte, found bool) {
	_, _, _ = File{Path: path}.decode(func(h header) error {
		scope, found = h.scope, true
		return errors.New("the header is enough")
	})
	return scope, found
}

// Write replaces the file, unless another process has put there a whole one of the same
// scope that data may not replace. own is the date of the file that this process last read or
// wrote. It writes through a symbolic link.
func (f File) Write(data *store.Snapshot, selector pipeline.Selector, own time.Time) error {
	var err error
	if f.Path, err = followLinks(f.Path); err != nil {
		return err
	}
	if info, err := os.Stat(f.Path); err == nil && !info.Mode().IsRegular() {
		return errNotRegular // a rename would replace even /dev/null
	}
	dir, prefix := filepath.Dir(f.Path), "."+filepath.Base(f.Path)+".tmp-"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	removeOrphans(dir, prefix)
	temp, err := os.CreateTemp(dir, prefix) // mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // already gone after a rename

	full := data.FullWithRelayOverrides()
	if err = encode(temp, header{f.scope(), full.Provenance, selector}, full.Changes); err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err != nil {
		return err
	}
	switch err := f.mayTake(data, own); {
	case errors.Is(err, pipeline.ErrBehind):
		return nil
	case errors.Is(err, errNotOurs): // perhaps a flag file, given as the cache by mistake
		if err := os.Rename(f.Path, f.Path+keptSuffix+rand.Text()[:8]); err != nil {
			return err
		}
	}
	return os.Rename(temp.Name(), f.Path)
}

// followLinks returns the path that a chain of links ends at. Unlike
// filepath.EvalSymlinks it allows for a target that does not exist yet.
func followLinks(path string) (string, error) {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // not a link; any other fault shows when it is written
		}
		if !filepath.IsAbs(target) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				return "", err
			}
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return "", syscall.ELOOP
}

func (f File) scope() [sha256.Size]byte { return sha256.Sum256([]byte(f.Scope)) }

// mayTake returns an error that wraps [pipeline.ErrBehind] if the file is whole, of this
// scope, and newer than data. A date past the allowance does not count: it came from a wrong
// clock, or one that has since been set back, and would block every write until then.
func (f File) mayTake(data *store.Snapshot, own time.Time) error {
	h, items, err := f.decode(func(h header) error {
		if at := h.record.ConfirmedAt; h.scope != f.scope() || at.Equal(own) || time.Until(at) > pipeline.ClockAllowance {
			return errors.New("the items need not be read")
		}
		return nil
	})
	if err != nil {
		return err
	}
	held := new(store.Snapshot).Apply(h.with(items))
	if err := data.MayReplace(held); err != nil || held.Provenance().ConfirmedAt.Sub(data.Provenance().ConfirmedAt) <= pipeline.MaxLag {
		return err
	}
	return pipeline.ErrBehind // it has the same items, and a far later date
}

func (f File) decode(wanted func(header) error) (header, []pipeline.Change, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = ErrMissing
	}
	if err != nil {
		return header{}, nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		return header{}, nil, err
	}
	return decode(file, info.Size(), wanted)
}

// removeOrphans is housekeeping: if it fails, the write is still worth trying.
func removeOrphans(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > orphanAge {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
