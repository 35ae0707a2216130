package cache

import (
	"errors"

	"github.com/flagpipe/flagpipe/pipeline"
)

// ReadAnyScope is [File.Read] for a person who wants to see what a file holds,
// whoever wrote it and however long ago. A pipeline must not start from it.
func ReadAnyScope(path string) (pipeline.ChangeSet, error) {
	h, changes, err := File{Path: path}.decode(func(header) error { return nil })
	if errors.Is(err, errNotOurs) {
		err = errors.New("damaged, or not a flagpipe cache") // and no writer will rename it
	}
	return h.with(changes), err
}
