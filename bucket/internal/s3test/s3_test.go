package s3test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob/s3blob"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/bucket"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

const patience, tick = 20 * time.Second, 10 * time.Millisecond

type service struct {
	object                bucket.Config
	heads, gets, refusals atomic.Int64
	beforePut             func()
}

type statusWriter struct {
	http.ResponseWriter
	refusals *atomic.Int64
}

func (w statusWriter) WriteHeader(status int) {
	if status == http.StatusPreconditionFailed {
		w.refusals.Add(1)
	}
	w.ResponseWriter.WriteHeader(status)
}

func newService(t *testing.T) *service {
	s, backend := &service{beforePut: func() {}}, s3mem.New()
	require.NoError(t, backend.CreateBucket("flags"))
	fake := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodHead:
			s.heads.Add(1)
		case http.MethodGet:
			s.gets.Add(1)
		case http.MethodPut:
			s.beforePut()
		}
		fake.ServeHTTP(statusWriter{w, &s.refusals}, r)
	}))
	t.Cleanup(server.Close)

	// Unlike config.LoadDefaultConfig, s3.New reads no shared config and has no client for
	// the instance metadata service. Whatever the URL, the transport dials only the server.
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}}
	t.Cleanup(transport.CloseIdleConnections)
	client := s3.New(s3.Options{
		BaseEndpoint: aws.String(server.URL), UsePathStyle: true, Region: "us-east-1", HTTPClient: &http.Client{Transport: transport},
		Credentials: credentials.NewStaticCredentialsProvider("fake-id", "fake-secret", ""),
	})
	b, err := s3blob.OpenBucket(t.Context(), client, "flags", nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	s.object = bucket.Config{Bucket: b, Key: "production/flags.json", Interval: 50 * time.Millisecond}
	return s
}

func serves(client *ld.LDClient, want bool) func() bool {
	return func() bool {
		got, err := client.BoolVariation("new-checkout", ldcontext.New("user"), !want)
		return err == nil && got == want
	}
}

func startPod(t *testing.T, server *flagtest.Server, object bucket.Config) (*ld.LDClient, *flagpipe.Composite) {
	options := flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL(), Logger: slog.New(slog.DiscardHandler)}
	system := ldsdk.Custom(options, bucket.AsBackup(object))
	client, err := ld.MakeCustomClient("key", system.Configure(ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true}), patience)
	require.NoError(t, err)
	var group sync.WaitGroup
	group.Go(func() { assert.NoError(t, bucket.Publish(t.Context(), object, system.Composite())) })
	t.Cleanup(func() {
		assert.NoError(t, client.Close())
		group.Wait()
	})
	return client, system.Composite()
}

func TestTwoPodsRaceToPublishAndAThirdStartsInAnOutage(t *testing.T) {
	s := newService(t)
	var puts atomic.Int64
	bothCame := make(chan struct{})
	s.beforePut = func() {
		if puts.Add(1) == 2 {
			close(bothCame)
		}
		select {
		case <-bothCame:
		case <-t.Context().Done():
		}
	}
	server, err := flagtest.NewServer("key")
	require.NoError(t, err)
	t.Cleanup(server.Close)
	server.SetFlag("new-checkout", []byte("false"))
	_, first := startPod(t, server, s.object)
	startPod(t, server, s.object)
	require.Eventually(t, func() bool { return s.refusals.Load() == 1 }, patience, tick, "only one may create the object")

	changedAt, created := time.Now(), first.Snapshot().Digest()
	server.SetFlag("new-checkout", []byte("true"))
	require.Eventually(t, func() bool {
		attrs, err := s.object.Bucket.Attributes(t.Context(), s.object.Key)
		return err == nil && attrs.Metadata["flagpipe-digest"] != created
	}, patience, tick)
	assert.Zero(t, s.gets.Load(), "the metadata is enough to decide")

	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	server.Drop()
	outageAt := time.Now()
	client, flags := startPod(t, server, s.object)
	assert.Condition(t, serves(client, true))
	assert.Equal(t, flagtest.EnvironmentID, flags.Status().EnvironmentID)
	assert.WithinRange(t, flags.Status().ConfirmedAt, changedAt, outageAt)
}

func TestTheGuideToUseWithNoAccount(t *testing.T) {
	s := newService(t)
	save := func(content string) {
		require.NoError(t, s.object.Bucket.WriteAll(t.Context(), s.object.Key, []byte(content), nil))
	}
	save("flagValues: {new-checkout: true}")
	system := ldsdk.Custom(flagpipe.Options{}, func(flagpipe.Options) (flagpipe.Config, error) {
		source, err := bucket.NewSource(s.object)
		return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, err
	})
	config := ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true}
	client, err := ld.MakeCustomClient("", system.Configure(config), patience)
	require.NoError(t, err)
	defer func() { assert.NoError(t, client.Close()) }()
	assert.Condition(t, serves(client, true))
	require.Eventually(t, func() bool { return s.heads.Load() > 5 }, patience, tick)
	assert.EqualValues(t, 1, s.gets.Load())

	save("flagValues: {new-checkout: false}")
	require.Eventually(t, serves(client, false), patience, tick)

	lastError := func() error { return system.Composite().Status().LastError }
	save("flagValues: {new-checkout: tr")
	require.Eventually(t, func() bool { return errors.Is(lastError(), pipeline.ErrInvalidData) }, patience, tick)
	require.NoError(t, s.object.Bucket.Delete(t.Context(), s.object.Key))
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.ErrorContains(t, lastError(), "does not exist") }, patience, tick)
	assert.Condition(t, serves(client, false))
}
