package bucket

import (
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

const (
	// The names in the object's metadata.
	recordName = "flagpipe-record"
	digestName = "flagpipe-digest"
	sizeName   = "flagpipe-size"

	statTimeout = 30 * time.Second
)

// An object is the one that a complete Config names.
type object Config

// A stat is what can be learnt of the object without a download.
type stat struct {
	// version changes with every write. It is empty if the object is missing.
	version string
	size    int64
	// published means that a publisher wrote the object, whatever has become of it since.
	published bool
	// record and digest are from the metadata. digest is empty if that does not describe the content.
	record pipeline.Provenance
	digest string
}

func (s stat) exists() bool { return s.version != "" }

func (o object) stat(ctx context.Context) (stat, error) {
	ctx, cancel := context.WithTimeout(ctx, statTimeout)
	defer cancel()
	attrs, err := o.Bucket.Attributes(ctx, o.Key)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return stat{}, nil
	}
	if err != nil {
		return stat{}, err
	}
	s := stat{version: fmt.Sprintf("%s %x %d %d", attrs.ETag, attrs.MD5, attrs.ModTime.UnixNano(), attrs.Size), size: attrs.Size}
	text, found := attrs.Metadata[recordName]
	s.published = found
	// fileblob keeps the metadata in a second file, which outlasts an edit of the first.
	if found && s.record.UnmarshalText([]byte(text)) == nil && attrs.Metadata[sizeName] == strconv.FormatInt(attrs.Size, 10) {
		s.digest = attrs.Metadata[digestName]
	}
	return s, nil
}

func (o object) download(ctx context.Context, s stat) (document, error) {
	if err := o.checkSize(s.size); err != nil {
		return document{}, err
	}
	r, err := o.Bucket.NewReader(ctx, o.Key, nil)
	if err != nil {
		return document{}, err
	}
	defer func() { _ = r.Close() }() // what was read is checked
	limited := io.LimitReader(r, min(o.MaxBytes, math.MaxInt64-1)+1)
	content, err := io.ReadAll(io.TeeReader(limited, progress(func() { pipeline.Progress(ctx) })))
	if err != nil {
		return document{}, err
	}
	return document{content: content, described: s.digest != "", maxBytes: o.MaxBytes}, o.checkSize(int64(len(content)))
}

// progress is called for each piece of a download.
type progress func()

func (p progress) Write(piece []byte) (int, error) {
	p()
	return len(piece), nil
}

func (o object) upload(ctx context.Context, document []byte, data *store.Snapshot, ifNotExist bool) error {
	record, _ := data.Provenance().MarshalText() // it never fails
	return o.Bucket.WriteAll(ctx, o.Key, document, &blob.WriterOptions{
		ContentType: "application/json", CacheControl: "no-cache", IfNotExist: ifNotExist,
		Metadata: map[string]string{recordName: string(record), digestName: data.Digest(), sizeName: strconv.Itoa(len(document))},
	})
}

func (o object) checkSize(size int64) error {
	if size > o.MaxBytes {
		return fmt.Errorf("%w: %d bytes, and the limit is %d (MaxBytes)", pipeline.ErrInvalidData, size, o.MaxBytes)
	}
	return nil
}

func (o object) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("object %q: %w", o.Key, err)
}

func snapshotOf(set pipeline.ChangeSet) *store.Snapshot { return new(store.Snapshot).Apply(set) }
