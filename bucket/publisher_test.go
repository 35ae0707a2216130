package bucket_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/bucket"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
)

func TestAFleetWritesAboutAsOftenAsOnePod(t *testing.T) {
	for name, load := range map[string]struct {
		every   time.Duration
		changes bool
	}{
		"a change every 20s":  {20 * time.Second, true},
		"a change every 2m":   {2 * time.Minute, true},
		"confirmations alone": {time.Minute, false},
	} {
		t.Run(name, func(t *testing.T) {
			uploads := func(size int) (n int64) {
				synctest.Test(t, func(t *testing.T) {
					s := newService()
					s.duringUpload, s.unconditional = func() { time.Sleep(200 * time.Millisecond) }, true
					cfg, pods, version := s.config(), make([]pod, size), 1
					for i := range pods {
						pods[i] = startPublisher(t, cfg)
					}
					for range 2 * time.Hour / load.every {
						if load.changes {
							version++
						}
						for _, p := range pods {
							p.hears(version)
						}
						pass(load.every)
					}
					pass(2 * time.Minute)
					assert.Equal(t, version, versionIn(s.stored(t)))
					n = s.uploads.Load()
				})
				return n
			}
			one, fleet := uploads(1), uploads(200)
			t.Logf("uploads in two hours: %d by one pod, %d by 200", one, fleet)
			assert.Less(t, float64(fleet), 1.6*float64(one))
		})
	}
}

func TestAPodThatLagsReplacesNothing(t *testing.T) {
	for name, noMetadata := range map[string]bool{"with metadata": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newService()
				s.noMetadata = noMetadata
				startPublisher(t, s.config()).hears(2)
				pass(50 * time.Second) // so its older flags have the later date
				lagging := startPublisher(t, s.config())
				lagging.hears(1)
				pass(time.Hour)
				assert.Equal(t, 2, versionIn(s.stored(t)))
				assert.EqualValues(t, 1, s.uploads.Load())
				assert.NotContains(t, lagging.log.String(), "not written")

				lagging.hears(3)
				pass(time.Minute)
				assert.Equal(t, 3, versionIn(s.stored(t)))
			})
		})
	}
}

func TestTheMetadataDecidesWithNoDownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, cutOff := newService(), newService()
		cutOff.real = s.real
		cutOff.down.Store(true)
		startPublisher(t, cutOff.config()).hears(9)
		pass(5 * time.Minute)
		p := startPublisher(t, s.config())
		p.hears(2)
		pass(5 * time.Minute)
		p.hears(1) // a restore
		pass(time.Minute)

		cutOff.down.Store(false)
		other := startPublisher(t, s.config())
		other.hearsFrom("staging", 7)
		pass(time.Hour)
		assert.Equal(t, 1, versionIn(s.stored(t)))
		assert.Contains(t, other.log.String(), "another environment")
		assert.EqualValues(t, 2, s.uploads.Load()+cutOff.uploads.Load())
		assert.Zero(t, s.downloads.Load()+cutOff.downloads.Load())
	})
}

func TestALateUploadOfOlderFlags(t *testing.T) {
	for name, unconditional := range map[string]bool{"is refused by a conditional write": false, "is put right without one": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, slow := newService(), newService()
				land := make(chan struct{})
				slow.real, slow.duringUpload, slow.unconditional = s.real, func() { <-land }, unconditional
				startPublisher(t, slow.config()).hears(1)
				pass(time.Minute)
				startPublisher(t, s.config()).hears(2)
				for s.uploads.Load() == 0 {
					pass(10 * time.Millisecond)
				}
				close(land)
				pass(0)
				assert.Equal(t, unconditional, versionIn(s.stored(t)) == 1)
				pass(time.Minute)
				assert.Equal(t, 2, versionIn(s.stored(t)))
			})
		})
	}
}

func TestWhatAPublisherFindsUnderItsKey(t *testing.T) {
	cutOurs := func(t *testing.T, s *service) {
		startPublisher(t, s.config()).hears(2)
		pass(2 * time.Minute)
		attrs, err := s.real.Attributes(t.Context(), key)
		require.NoError(t, err)
		require.NoError(t, s.real.WriteAll(t.Context(), key, []byte(s.content(t)[:50]), &blob.WriterOptions{Metadata: attrs.Metadata}))
	}
	for name, c := range map[string]struct {
		prepare func(*testing.T, *service)
		refusal string
	}{
		"an older dump":           {prepare: func(t *testing.T, s *service) { s.put(t, dump(t, 1, time.Now().Add(-time.Hour))) }},
		"a dump from the future":  {prepare: func(t *testing.T, s *service) { s.put(t, dump(t, 9, time.Now().Add(time.Hour))) }},
		"its own object, cut":     {prepare: cutOurs},
		"someone's flag file":     {func(t *testing.T, s *service) { s.put(t, "flagValues: {f: true}") }, "left alone"},
		"a flag file with a slip": {func(t *testing.T, s *service) { s.put(t, "flagValues: {f: off}") }, "left alone"},
		"an edited dump":          {func(t *testing.T, s *service) { s.put(t, editedDump(t, 7)) }, "left alone"},
		"staging's object, cut": {
			func(t *testing.T, s *service) {
				s.put(t, strings.Replace(dump(t, 1, time.Now()), "production", "staging", 1)[:60])
			},
			`\"production\" is offered, and \"staging\" is held`,
		},
		"something else":      {func(t *testing.T, s *service) { s.put(t, `{"invoices": [1]}`) }, "left alone"},
		"an oversized object": {func(t *testing.T, s *service) { s.put(t, strings.Repeat(" ", 2000)) }, "MaxBytes"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newService()
				c.prepare(t, s)
				before, cfg := s.content(t), s.config()
				cfg.MaxBytes = 1000
				p := startPublisher(t, cfg)
				p.hears(2)
				pass(time.Minute)
				if c.refusal == "" {
					assert.Equal(t, 2, versionIn(s.stored(t)))
					return
				}
				assert.Equal(t, before, s.content(t))
				assert.Contains(t, p.log.String(), c.refusal)
			})
		})
	}
}

func TestFlagsOverTheLimitAreNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		cfg := s.config()
		cfg.MaxBytes = 50
		p := startPublisher(t, cfg)
		p.hears(1)
		pass(time.Minute)
		assert.Zero(t, s.uploads.Load())
		assert.Contains(t, p.log.String(), "the limit is 50")
	})
}

func TestOverridesAreNotPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		override := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{store.FlagValue("local", []byte("true"))}}
		p := start(t, flagpipe.Config{
			Synchronizers: []pipeline.Source{pipelinetest.NewScript("server", pipelinetest.Send(pipeline.Result{Data: flagAt(1)}))},
			Overrides:     pipelinetest.NewScript("overrides", pipelinetest.Send(pipeline.Result{Data: override})),
		})
		background(t, func(ctx context.Context) error { return bucket.Publish(ctx, s.config(), p.Composite) })
		pass(time.Minute)
		assert.Equal(t, 2, p.Snapshot().Len())
		assert.Equal(t, 1, s.stored(t).Len())
	})
}

func TestADeadBucketDelaysNoFlag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		s.hung.Store(true)
		p := pod{server: pipelinetest.NewScript("server")}
		p.hears(1)
		running := start(t, flagpipe.Config{Synchronizers: []pipeline.Source{p.server}, Backups: newSource(t, s.config())})
		background(t, func(ctx context.Context) error { return bucket.Publish(ctx, s.config(), running.Composite) })
		for version := 2; version <= 10; version++ {
			p.hears(version)
			pass(0)
			require.Equal(t, version, versionIn(running.Snapshot()))
			pass(17 * time.Second)
		}
		assert.Contains(t, running.log.String(), "copy not written")

		s.hung.Store(false)
		pass(3 * time.Minute)
		assert.Equal(t, 10, versionIn(s.stored(t)))
	})
}

func TestABadConfigIsRefused(t *testing.T) {
	b := newService().real
	for want, cfg := range map[string]bucket.Config{
		"a Bucket": {Key: key}, "a Key": {Bucket: b},
		"Interval": {Bucket: b, Key: key, Interval: -1}, "MaxBytes": {Bucket: b, Key: key, MaxBytes: -1},
	} {
		_, err := bucket.AsBackup(cfg)(flagpipe.Options{})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, bucket.Publish(t.Context(), cfg, nil), want)
	}
	require.ErrorContains(t, bucket.Publish(t.Context(), bucket.Config{Bucket: b, Key: key}, nil), "no pipeline")
}

func TestALostObjectIsPutBackInAnOutage(t *testing.T) {
	for name, spoil := range map[string]func(string) string{
		"removed":             nil,
		"cut":                 func(document string) string { return document[:len(document)/2] },
		"cut in its head":     func(document string) string { return document[:8] },
		"empty":               func(string) string { return "" },
		"NULs":                func(document string) string { return strings.Repeat("\x00", len(document)) },
		"a character changed": func(document string) string { return strings.Replace(document, `"version":2`, `"version":3`, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newService()
				startPublisher(t, s.config()).hears(2) // and nothing more
				pass(time.Hour)
				if spoil == nil {
					require.NoError(t, s.real.Delete(t.Context(), key))
				} else {
					s.put(t, spoil(s.content(t)))
				}
				pass(2 * time.Minute)
				assert.Equal(t, 2, versionIn(s.stored(t)))
				assert.EqualValues(t, 2, s.uploads.Load())
			})
		})
	}
}

func TestAPodThatLagsInAnOutageDownloadsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		s.put(t, dump(t, 2, time.Now()))
		startPublisher(t, s.config()).hears(1)
		pass(time.Hour)
		assert.EqualValues(t, 1, s.downloads.Load())
	})
}
