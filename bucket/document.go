package bucket

import (
	"bytes"
	"context"
	"errors"
	"regexp"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// A publisher's document starts with publishedHead. So does a compact dump, but an undated
// one can be told apart, since its record starts with the checksum.
const (
	publishedHead = `{"x-flagpipe":{`
	undatedHead   = publishedHead + `"checksum"`
)

var environmentInHead = regexp.MustCompile(`^` + regexp.QuoteMeta(publishedHead) + `"environment":"([^"\\]*)"`)

// A document is the object's content.
type document struct {
	content   []byte
	described bool // by a publisher's metadata
	maxBytes  int64
}

// isPublished tells a publisher's document, in which any change is damage, from a person's.
func (d document) isPublished() bool {
	return d.described || bytes.HasPrefix(d.content, []byte(publishedHead)) && !bytes.HasPrefix(d.content, []byte(undatedHead))
}

// isBlank means that nothing in it is worth keeping: at most the first bytes of a publisher's head.
func (d document) isBlank() bool {
	return bytes.HasPrefix([]byte(publishedHead), bytes.Trim(d.content, "\x00 \t\r\n"))
}

// environment is the one that a damaged document still names, if any.
func (d document) environment() string {
	if match := environmentInHead.FindSubmatch(d.content); match != nil {
		return string(match[1])
	}
	return ""
}

// read takes a dump that someone has edited for a plain flag file, as the file source does.
func (d document) read(ctx context.Context, opts file.ReadOptions) (pipeline.ChangeSet, error) {
	opts.MaxBytes = d.maxBytes
	set, err := file.Read(ctx, bytes.NewReader(d.content), opts)
	if !errors.Is(err, pipeline.ErrInvalidData) || opts.Undated || d.isPublished() {
		return set, err
	}
	opts.Undated = true
	set, plainErr := file.Read(ctx, bytes.NewReader(d.content), opts)
	if plainErr == nil && opts.Logger != nil {
		opts.Logger.WarnContext(ctx, "ignoring the date of a dump", "error", err)
	}
	return set, plainErr
}
