package cache

import (
	"errors"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

// ReadAnyScope is [File.Read] for a person who wants to see what a file holds,
// whoever wrote it and however long ago. A pipeline must not start from it.
func ReadAnyScope(path string) (pipeline.ChangeSet, time.Time, error) {
	h, changes, err := File{Path: path}.decode(func(header) error { return nil })
	if errors.Is(err, errNotOurs) {
		err = errors.New("damaged, or not a flagpipe cache") // and no writer will rename it
	}
	if err != nil {
		return pipeline.ChangeSet{}, time.Time{}, err
	}
	return pipeline.ChangeSet{Intent: pipeline.Full, Changes: changes}, h.confirmedAt, nil
}
