package bucket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/blob/memblob"
	"gocloud.dev/gcerrors"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/bucket"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

const key = "production/flags.json"

// A service is a driver in front of a real bucket. It counts calls, and can be slow or down.
type service struct {
	driver.Bucket // the calls that nothing should make
	real          *blob.Bucket

	duringUpload  func()
	unconditional bool
	noMetadata    bool
	down, hung    atomic.Bool

	uploads, downloads atomic.Int64
}

func newService() *service { return &service{real: memblob.OpenBucket(nil)} }

func (s *service) config() bucket.Config { return bucket.Config{Bucket: blob.NewBucket(s), Key: key} }

func (s *service) reach(ctx context.Context) error {
	if s.hung.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if s.down.Load() {
		return errors.New("503 Slow Down")
	}
	return nil
}

func (s *service) ErrorCode(err error) gcerrors.ErrorCode { return gcerrors.Code(err) }

func (s *service) Attributes(ctx context.Context, key string) (*driver.Attributes, error) {
	if err := s.reach(ctx); err != nil {
		return nil, err
	}
	a, err := s.real.Attributes(ctx, key)
	if err != nil {
		return nil, err
	}
	return &driver.Attributes{Metadata: a.Metadata, ModTime: a.ModTime, Size: a.Size, MD5: a.MD5, ETag: a.ETag}, nil
}

type reader struct{ *blob.Reader }

func (r reader) Attributes() *driver.ReaderAttributes {
	return &driver.ReaderAttributes{Size: r.Size()}
}

func (s *service) NewRangeReader(ctx context.Context, key string, offset, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	if err := s.reach(ctx); err != nil {
		return nil, err
	}
	s.downloads.Add(1)
	r, err := s.real.NewRangeReader(ctx, key, offset, length, nil)
	return reader{r}, err
}

type writer struct {
	bytes.Buffer
	commit func([]byte) error
}

func (w *writer) Close() error { return w.commit(w.Bytes()) }

func (s *service) NewTypedWriter(ctx context.Context, key, _ string, opts *driver.WriterOptions) (driver.Writer, error) {
	s.uploads.Add(1)
	passed := &blob.WriterOptions{IfNotExist: opts.IfNotExist && !s.unconditional}
	if !s.noMetadata {
		passed.Metadata = opts.Metadata
	}
	return &writer{commit: func(content []byte) error {
		if s.duringUpload != nil {
			s.duringUpload()
		}
		return s.real.WriteAll(ctx, key, content, passed)
	}}, s.reach(ctx)
}

// put writes the object as a person does, with no metadata.
func (s *service) put(t *testing.T, content string) {
	require.NoError(t, s.real.WriteAll(t.Context(), key, []byte(content), nil))
}

func (s *service) content(t *testing.T) string {
	content, err := s.real.ReadAll(t.Context(), key)
	require.NoError(t, err)
	return string(content)
}

func (s *service) stored(t *testing.T) *store.Snapshot {
	set, err := file.Read(t.Context(), bytes.NewBufferString(s.content(t)), file.ReadOptions{})
	require.NoError(t, err)
	return new(store.Snapshot).Apply(set)
}

func flagAt(version int) *pipeline.ChangeSet {
	object := fmt.Appendf(nil, `{"key":"f","version":%d}`, version)
	return &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{pipeline.Put(pipeline.KindFlag, "f", version, object)}}
}

func versionIn(data *store.Snapshot) int {
	item, _ := data.Get(pipeline.KindFlag, "f")
	return item.Version
}

func dump(t *testing.T, version int, confirmedAt time.Time) string {
	set := flagAt(version)
	set.Provenance = pipeline.Provenance{Environment: "production", Trust: pipeline.Copied, ConfirmedAt: confirmedAt}
	var document bytes.Buffer
	_, err := file.Write(&document, new(store.Snapshot).Apply(*set), file.WriteOptions{Verbatim: true})
	require.NoError(t, err)
	return document.String()
}

// indentedDump is as "flagpipe dump" prints it.
func indentedDump(t *testing.T, version int, confirmedAt time.Time) string {
	var document bytes.Buffer
	set, err := file.Read(t.Context(), strings.NewReader(dump(t, version, confirmedAt)), file.ReadOptions{})
	require.NoError(t, err)
	_, err = file.Write(&document, new(store.Snapshot).Apply(set), file.WriteOptions{})
	require.NoError(t, err)
	return document.String()
}

func editedDump(t *testing.T, version int) string {
	return strings.Replace(indentedDump(t, 1, time.Now()), `"version": 1`, fmt.Sprintf(`"version": %d`, version), 1)
}

// pass lets time go by, and then everything come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// background runs f until the test ends.
func background(t *testing.T, f func(context.Context) error) {
	var group sync.WaitGroup
	group.Go(func() { assert.NoError(t, f(t.Context())) })
	t.Cleanup(group.Wait)
}

type pod struct {
	*flagpipe.Composite
	log    *logBuffer
	server *pipelinetest.Script
}

func start(t *testing.T, cfg flagpipe.Config) pod {
	log := &logBuffer{}
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	flags, err := flagpipe.New(cfg)
	require.NoError(t, err)
	background(t, flags.Run)
	return pod{Composite: flags, log: log}
}

func newSource(t *testing.T, cfg bucket.Config) []pipeline.Source {
	source, err := bucket.NewSource(cfg)
	require.NoError(t, err)
	return []pipeline.Source{source}
}

// startPublisher starts a pod whose server says only what the test has it say.
func startPublisher(t *testing.T, cfg bucket.Config) pod {
	server := pipelinetest.NewScript("server")
	p := start(t, flagpipe.Config{Synchronizers: []pipeline.Source{server}})
	p.server = server
	background(t, func(ctx context.Context) error { return bucket.Publish(ctx, cfg, p.Composite) })
	return p
}

func (p pod) hears(version int) { p.hearsFrom("production", version) }

func (p pod) hearsFrom(environment string, version int) {
	p.server.Add(pipelinetest.Send(pipeline.Result{Data: flagAt(version), EnvironmentID: environment}))
}
