package main

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// replaceFile gives path what write writes, whole or not at all. As with a
// shell's redirection, a link is followed and a file keeps its permissions.
func replaceFile(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return err
	case !old.Mode().IsRegular(): // a rename would replace even /dev/null
		return writeInPlace(path, write)
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}

	tempPath := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp-"+rand.Text()[:8])
	temp, err := os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // the user's path, and the umask decides
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(tempPath) }() // already gone after a rename
	if old != nil {
		err = temp.Chmod(old.Mode().Perm())
	}
	if err == nil {
		err = write(temp)
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(tempPath, path)
}

func writeInPlace(path string, write func(io.Writer) error) error {
	device, err := os.OpenFile(path, os.O_WRONLY, 0) //nolint:gosec // writing the user's path is the purpose
	if err != nil {
		return err
	}
	return errors.Join(write(device), device.Close())
}

// sameFile reports whether two paths name one file, which need not exist yet.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
