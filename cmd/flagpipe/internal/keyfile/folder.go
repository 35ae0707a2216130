package keyfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// InFolder returns each key file's path by its name. It skips hidden entries, which a mounted Secret has.
func InFolder(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path, which may be a key given by mistake
	}
	paths := map[string]string{}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() {
			paths[entry.Name()] = filepath.Join(dir, entry.Name())
		}
	}
	if len(paths) == 0 {
		return nil, errors.New("the folder has no key file")
	}
	return paths, nil
}
