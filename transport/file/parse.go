package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/flagpipe/flagpipe/pipeline"
)

var (
	errBlank    = errors.New("the file has zero bytes or only space, as in an unfinished save, so it lifts nothing: to lift its overrides, write {}")
	errVanished = errors.New("its folder, or the file that it links to, is gone, so it lifts nothing: to lift its overrides, write {}")
)

// accident returns an error if a file has no content for a reason that no operator is likely to mean.
func accident(path string, content []byte) error {
	if content != nil {
		if len(bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))) == 0 {
			return errBlank
		}
		return nil
	}
	_, noFolder := os.Stat(filepath.Dir(path))
	if _, noLink := os.Readlink(path); noFolder != nil || noLink == nil {
		return errVanished
	}
	return nil
}

// parse makes one Full of the files' contents. holding says which files may have
// overrides in force, and is brought up to date if they are all valid.
func (f files) parse(ctx context.Context, req pipeline.Request, contents [][]byte, holding []bool) (*pipeline.ChangeSet, error) {
	all := newCollector(req.Logger, f.MaxBytes)
	all.firstWins, all.overrides, all.dated = f.FirstWins, req.Overrides, req.OneOff && len(contents) == 1
	holds := make([]bool, len(contents))
	for i, content := range contents {
		before := len(all.places)
		err := all.addFile(ctx, f.Paths[i], content)
		if errors.Is(err, errAltered) {
			all.log.Warn("ignoring the date of a dump", "path", f.Paths[i], "error", err)
			req.OneOff = false
			return f.parse(ctx, req, contents, holding)
		}
		if holding[i] {
			err = cmp.Or(accident(f.Paths[i], content), err)
		}
		if err != nil && (!f.Optional || !errors.Is(err, errEmpty)) {
			return nil, fmt.Errorf("%s: %w: %w", f.Paths[i], pipeline.ErrInvalidData, err)
		}
		holds[i] = req.Overrides && len(all.places) > before
	}
	copy(holding, holds)
	return all.full(), nil
}
