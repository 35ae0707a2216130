package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/flagpipe/flagpipe/internal/filewatch"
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
	if _, noLink := os.Readlink(path); !filewatch.HasFolder(path) || noLink == nil {
		return errVanished
	}
	return nil
}

// checkFolders is for overrides. A missing file has none, but a missing folder is
// more likely a typo or a volume that is not mounted.
func (f files) checkFolders() error {
	for _, path := range f.Paths {
		if !filewatch.HasFolder(path) {
			return fmt.Errorf("%s: its folder does not exist: correct the path, or create the folder", path)
		}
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
