package brokertest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

// minMaxMsgSize is the lowest limit on messages that the publisher accepts.
const minMaxMsgSize = 256

// newRigOnAccount gives the account's JetStream limits, as a server's file has them.
func newRigOnAccount(t *testing.T, limits string) *rig {
	path := filepath.Join(t.TempDir(), "nats.conf")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "accounts {fleet {jetstream {%s}, users [{user: u, password: p}]}}\nno_auth_user: u", limits), 0o600))
	options, err := server.ProcessConfigFile(path)
	require.NoError(t, err)
	return newRigOn(t, options)
}

// makeStream is what an operator does beforehand.
func (r *rig) makeStream(cfg jetstream.StreamConfig) {
	cfg.Name, cfg.Subjects = r.feed.Stream, []string{"flagpipe.flags.log.>"}
	_, err := r.jetStream().CreateStream(r.t.Context(), cfg)
	require.NoError(r.t, err)
}

func TestAccountThatRequiresMaxBytes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		limits    string
		set, want int64
	}{
		"not required":        {"max_file: 1GB", 0, -1},
		"plenty":              {"max_bytes_required: true, max_file: 1GB", 0, 256 << 20},
		"a small account":     {"max_bytes_required: true, max_file: 10MB", 0, 8 << 20},
		"a cap on any stream": {"max_bytes_required: true, max_file: 1GB, disk_max_stream_bytes: 3MB", 0, 2 << 20},
		"chosen":              {"max_bytes_required: true, max_file: 1GB", 5_000_000, 5_000_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOnAccount(t, c.limits)
			r.feed.MaxBytes = c.set
			r.set("a", 1)
			r.converge(r.startPublisher(), "a", 1, r.startFollower())
			assert.Equal(t, c.want, r.stream().CachedInfo().Config.MaxBytes)
		})
	}
}

func TestStreamWithSmallMessages(t *testing.T) {
	t.Parallel()
	for _, size := range []int32{minMaxMsgSize, 4096} {
		r := newRig(t)
		r.makeStream(jetstream.StreamConfig{MaxMsgSize: size, AllowDirect: true})
		log := r.captureLog()
		r.upstream.Apply(batch(30, 1)...)
		p, f := r.startPublisher(), r.startFollower()
		r.converge(p, "flag-0", 1, f)
		r.upstream.Apply(batch(30, 2)...)
		r.converge(p, "flag-0", 2, f, r.startFollower())
		assert.Empty(t, log.String())
	}

	r := newRig(t)
	r.makeStream(jetstream.StreamConfig{MaxMsgSize: 100})
	log := r.captureLog()
	r.startPublisher()
	log.await(t, "has a max_msg_size of 100, and needs at least 256")
}

func TestPublisherBeatsDuringALongWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.feed.Heartbeat = 5 * time.Millisecond
	r.makeStream(jetstream.StreamConfig{MaxMsgSize: minMaxMsgSize, AllowDirect: true})
	r.set("a", 1)
	p := r.startPublisher()
	r.converge(p, "a", 1, r.startFollower())

	// One connection sees the publisher's messages in the order sent.
	all, err := r.jetStream().Conn().SubscribeSync("flagpipe.flags.>")
	require.NoError(t, err)
	_, err = all.NextMsg(patience)
	require.NoError(t, err)
	r.upstream.Apply(batch(300, 1)...) // some 2,500 parts
	for writing := false; ; {
		msg, err := all.NextMsg(patience)
		require.NoError(t, err)
		if msg.Subject != beatSubject {
			writing = true
		} else if writing {
			var beat struct{ Head *struct{ Revision uint64 } }
			require.NoError(t, json.Unmarshal(msg.Data, &beat))
			require.NotNil(t, beat.Head)
			assert.Zero(t, beat.Head.Revision, "a beat came before the delta was whole, and does not name it")
			return
		}
	}
}

func TestStreamWithoutAllowDirect(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, &server.Options{NoAuthUser: "anything", Users: []*server.User{
		{Username: "anything"},
		{Username: "follower", Password: "p", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: []string{"$JS.API.STREAM.INFO.flags", "$JS.API.DIRECT.GET.flags.>"}},
		}},
	}})
	r.makeStream(jetstream.StreamConfig{})
	log := r.captureLog()
	r.set("a", 1)
	r.converge(r.startPublisher(), "a", 1, r.startFollower())
	assert.Equal(t, 1, strings.Count(log.String(), "lacks allow_direct"))

	r.feed.Options = []nats.Option{nats.UserInfo("follower", "p")}
	_, attempt := r.attempt(pipeline.Selector{})
	assert.ErrorContains(t, attempt.result(t), `the stream "flags" lacks allow_direct`)
}

func TestStreamWithAnotherRetention(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, &server.Options{})
	r.makeStream(jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	log := r.captureLog()
	r.set("a", 1)
	r.startPublisher()
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "has the retention") }, 30*time.Second, 10*time.Millisecond)
}

func TestStreamThatFillsUp(t *testing.T) {
	t.Parallel()
	for _, discard := range []jetstream.DiscardPolicy{jetstream.DiscardNew, jetstream.DiscardOld} {
		t.Run(discard.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.makeStream(jetstream.StreamConfig{MaxBytes: 50_000, Discard: discard, AllowDirect: true})
			log := r.captureLog()
			p, f := r.startPublisher(), r.startFollower()
			for version := 1; version <= 3; version++ { // the data fits once, but not twice
				r.upstream.Apply(batch(30, version)...)
				r.converge(p, "flag-0", version, f)
			}

			r.upstream.Apply(put("large", 1, 50_000))
			log.await(t, "a snapshot is larger than its max_bytes of 50000")
			r.upstream.Apply(put("large", 2, 10))
			r.converge(p, "large", 2, f, r.startFollower())
		})
	}
}

func TestPublisherClaimsAStreamThatIsFull(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.makeStream(jetstream.StreamConfig{MaxBytes: 2000, Discard: jetstream.DiscardNew, AllowDirect: true})
	js := r.jetStream()
	var err error
	for err == nil {
		_, err = js.Publish(t.Context(), "flagpipe.flags.log.earlier.claim", nil)
	}
	require.ErrorContains(t, err, "maximum bytes exceeded")

	r.feed.DeadAfter = 500 * time.Millisecond
	r.set("a", 1)
	r.converge(r.startPublisher(), "a", 1, r.startFollower())
}
