package bucket_test

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/blob/memblob"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/bucket"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

var drivers = map[string]func(*testing.T) *blob.Bucket{
	"memblob": func(*testing.T) *blob.Bucket { return memblob.OpenBucket(nil) },
	"fileblob": func(t *testing.T) *blob.Bucket {
		b, err := fileblob.OpenBucket(t.TempDir(), nil)
		require.NoError(t, err)
		return b
	},
}

func TestTheSourcePassesTheKit(t *testing.T) {
	for driver, open := range drivers {
		for role, oneOff := range map[string]bool{"synchronizer": false, "backup": true} {
			t.Run(driver+" "+role, func(t *testing.T) {
				t.Parallel()
				report := pipelinetest.Check(func() pipelinetest.Fixture { return fixture(t, &service{real: open(t)}, oneOff) })
				require.NoError(t, report.Err)
				assert.Empty(t, report.Untried)
			})
		}
	}
}

func fixture(t *testing.T, s *service, oneOff bool) pipelinetest.Fixture {
	data := &store.Snapshot{}
	write := func(change pipeline.Change, at time.Time) error {
		data = data.Apply(pipeline.ChangeSet{
			Intent: pipeline.Partial, Changes: []pipeline.Change{change},
			Provenance: pipeline.Provenance{Environment: "production", Trust: pipeline.Copied, ConfirmedAt: at},
		})
		var document bytes.Buffer
		if _, err := file.Write(&document, data, file.WriteOptions{Verbatim: true}); err != nil {
			return err
		}
		return s.real.WriteAll(t.Context(), key, document.Bytes(), nil)
	}
	cfg := s.config()
	cfg.Interval = 20 * time.Millisecond
	return pipelinetest.Fixture{
		Source: newSource(t, cfg)[0], OneOff: oneOff, Environment: "production",
		PublishAt: func(item pipeline.Item, at time.Time) error { return write(pipeline.Change{Item: item}, at) },
		DeleteItem: func(id pipeline.ItemID, version int) error {
			return write(pipeline.Delete(id.Kind, id.Key, version), data.Provenance().ConfirmedAt)
		},
		SetOutage: func(on bool) error {
			s.down.Store(on)
			return nil
		},
	}
}

func startService(t *testing.T, server *flagtest.Server, object bucket.Config) pod {
	cfg, err := bucket.AsBackup(object)(flagpipe.Options{SDKKey: "key", StreamURL: server.URL(), PollURL: server.URL(), Client: server.Client()})
	require.NoError(t, err)
	p := start(t, cfg)
	background(t, func(ctx context.Context) error { return bucket.Publish(ctx, object, p.Composite) })
	require.NoError(t, p.WaitReady(t.Context()))
	return p
}

func TestANewPodStartsInAnOutageAndSaysHowOldItsFlagsAre(t *testing.T) {
	for driver, quiet := range map[string]time.Duration{"memblob": 7 * 24 * time.Hour, "fileblob": time.Hour} {
		t.Run(driver, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, server := &service{real: drivers[driver](t)}, flagtest.NewInMemoryServer("key")
				t.Cleanup(server.Close)
				server.SetFlag("f", []byte("true"))
				first := startService(t, server, s.config())
				var worst time.Duration
				for range quiet / time.Minute {
					pass(time.Minute)
					worst = max(worst, time.Since(s.stored(t).Provenance().ConfirmedAt))
				}
				t.Logf("in %v with no change, %d uploads kept the object's age within %v", quiet, s.uploads.Load(), worst)
				assert.Less(t, worst, 8*time.Minute)

				server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
				server.Drop()
				pass(time.Hour)

				began, uploads, downloads := time.Now(), s.uploads.Load(), s.downloads.Load()
				late := startService(t, server, s.config())
				data, status := late.Current()
				t.Logf("an hour into the outage a pod was ready in %v, with flags %v old", time.Since(began), time.Since(status.ConfirmedAt))
				assert.Equal(t, first.Snapshot().Digest(), data.Digest())
				assert.WithinRange(t, status.ConfirmedAt, began.Add(-time.Hour-8*time.Minute), first.Status().ConfirmedAt)
				assert.Contains(t, late.log.String(), "age="+time.Since(status.ConfirmedAt).Round(time.Second).String())
				assert.LessOrEqual(t, uploads, int64(quiet/(5*time.Minute))+1)

				pass(time.Hour)
				assert.Equal(t, flagpipe.Interrupted, late.Status().State)
				assert.Equal(t, status.ConfirmedAt, late.Status().ConfirmedAt)
				assert.Equal(t, uploads, s.uploads.Load(), "nothing is written in an outage")
				assert.Equal(t, downloads+1, s.downloads.Load(), "a backup is downloaded once")

				server.Restore()
				server.SetFlag("f", []byte("false"))
				pass(10 * time.Minute)
				assert.Equal(t, flagpipe.Valid, late.Status().State)
				assert.Equal(t, late.Snapshot().Digest(), s.stored(t).Digest())
			})
		})
	}
}

func TestASynchronizerDownloadsOnlyChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		publisher := startPublisher(t, s.config())
		publisher.hears(1)
		pass(time.Minute)
		follower := start(t, flagpipe.Config{Synchronizers: newSource(t, s.config())})
		for minute := range 60 {
			publisher.hears(1)
			s.down.Store(minute == 20)
			pass(time.Minute)
		}
		assert.EqualValues(t, 1, s.downloads.Load())
		assert.Equal(t, flagpipe.Valid, follower.Status().State)
		assert.Less(t, time.Since(follower.Status().ConfirmedAt), 8*time.Minute)

		pass(5 * time.Minute)
		publisher.hears(2)
		pass(90 * time.Second)
		assert.Equal(t, 2, versionIn(follower.Snapshot()))
		assert.EqualValues(t, 2, s.downloads.Load())
	})
}

func TestABadObjectIsAClearErrorAndChangesNothing(t *testing.T) {
	edit := func(old, with string) func(string) string {
		return func(document string) string { return strings.Replace(document, old, with, 1) }
	}
	for name, c := range map[string]struct {
		spoil func(string) string
		want  string
	}{
		"missing":          {nil, "does not exist"},
		"empty":            {func(string) string { return "" }, "empty"},
		"cut":              {func(document string) string { return document[:len(document)-10] }, "not valid JSON"},
		"a damaged flag":   {edit(`"version":2`, `"version":3`), "checksum"},
		"a damaged record": {edit(`"confirmedAt":"2`, `"confirmedAt":"x`), "checksum"},
		"oversized":        {func(document string) string { return document + strings.Repeat(" ", 1000) }, "the limit is 1000"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newService()
				s.put(t, dump(t, 1, time.Now()))
				cfg := s.config()
				cfg.MaxBytes = 1000
				p := start(t, flagpipe.Config{Synchronizers: newSource(t, cfg)})
				pass(time.Minute)
				if c.spoil == nil {
					require.NoError(t, s.real.Delete(t.Context(), key))
				} else {
					s.put(t, c.spoil(dump(t, 2, time.Now())))
				}
				pass(time.Hour)
				assert.Equal(t, 1, versionIn(p.Snapshot()))
				require.ErrorContains(t, p.Status().LastError, c.want)
				require.ErrorContains(t, p.Status().LastError, key)
				assert.LessOrEqual(t, s.downloads.Load(), int64(2))

				s.put(t, dump(t, 2, time.Now()))
				pass(time.Minute)
				assert.Equal(t, 2, versionIn(p.Snapshot()))
				assert.Equal(t, flagpipe.Valid, p.Status().State)
			})
		})
	}
}

func TestAFlagFileStandsForTheServerWhereThereIsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		s.put(t, "flags: {f: {version: 5}}")
		p := start(t, flagpipe.Config{Synchronizers: newSource(t, s.config())})
		pass(time.Hour)
		assert.Equal(t, flagpipe.Valid, p.Status().State)
		assert.LessOrEqual(t, time.Since(p.Status().ConfirmedAt), 30*time.Second)

		s.put(t, "flags: {f: {version: 4}}")
		pass(30 * time.Second)
		assert.Equal(t, 4, versionIn(p.Snapshot()))
		assert.EqualValues(t, 2, s.downloads.Load())
	})
}

func TestAFlagFileAsABackupGivesOnlyDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		s.put(t, "flags: {f: {version: 5}}")
		p := start(t, flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("silent")}, Backups: newSource(t, s.config())})
		pass(time.Minute)
		assert.Equal(t, 5, versionIn(p.Snapshot()))
		assert.Zero(t, p.Status().ConfirmedAt)

		s.put(t, dump(t, 1, time.Now().Add(-24*time.Hour)))
		pass(5 * time.Minute)
		assert.Equal(t, 1, versionIn(p.Snapshot()))

		s.put(t, "flags: {f: {version: 6}}")
		pass(5 * time.Minute)
		assert.Equal(t, 1, versionIn(p.Snapshot()))
	})
}

func TestEachUploadAppliesWhereTheBucketIsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		s.put(t, dump(t, 9, time.Now()))
		p := start(t, flagpipe.Config{Synchronizers: newSource(t, s.config())})
		pass(time.Minute)
		require.Equal(t, 9, versionIn(p.Snapshot()))
		for i, content := range []string{
			"flags: {f: {version: 8}}", indentedDump(t, 7, time.Now().Add(-time.Hour)), "flags: {f: {version: 6}}", editedDump(t, 5),
		} {
			s.put(t, content)
			pass(time.Minute)
			assert.Equal(t, 8-i, versionIn(p.Snapshot()))
			assert.Equal(t, flagpipe.Valid, p.Status().State)
		}
	})
}

func TestAFlagFileReplacesNoCopyBesideAServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		s.put(t, indentedDump(t, 1, time.Now()))
		p := start(t, flagpipe.Config{Synchronizers: append(newSource(t, s.config()), pipelinetest.NewScript("silent"))})
		pass(time.Minute)
		s.put(t, "flags: {f: {version: 6}}")
		pass(time.Minute)
		assert.Equal(t, 1, versionIn(p.Snapshot()))
	})
}

func TestABackupThatFailsWarnsAndAnEditedDumpGivesDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		p := start(t, flagpipe.Config{Synchronizers: []pipeline.Source{pipelinetest.NewScript("silent")}, Backups: newSource(t, s.config())})
		pass(time.Minute)
		assert.Regexp(t, `level=WARN msg="backup gave no data".*does not exist`, p.log.String())

		s.put(t, editedDump(t, 7))
		pass(2 * time.Minute)
		assert.Equal(t, 7, versionIn(p.Snapshot()))
		assert.Zero(t, p.Status().ConfirmedAt)
		assert.Contains(t, p.log.String(), "ignoring the date of a dump")
	})
}
