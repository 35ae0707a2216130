package file

import (
	"context"
	"errors"
	"fmt"

	"github.com/flagpipe/flagpipe/pipeline"
)

var errZeroBytes = errors.New("the file has zero bytes, as in an unfinished save, so it lifts nothing: to lift its overrides, write {}")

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
		if holding[i] && content != nil && len(content) == 0 {
			err = errZeroBytes
		}
		if err != nil && (!f.Optional || !errors.Is(err, errEmpty)) {
			return nil, fmt.Errorf("%s: %w: %w", f.Paths[i], pipeline.ErrInvalidData, err)
		}
		holds[i] = req.Overrides && len(all.places) > before
	}
	copy(holding, holds)
	return all.full(), nil
}
