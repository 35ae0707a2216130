package brokertest

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/natsfeed"
	"github.com/flagpipe/flagpipe/pipeline"
)

// dialledBy starts an attempt against a listener, and returns the listener's end of the connection.
func dialledBy(t *testing.T, feed natsfeed.Config) (net.Conn, <-chan pipeline.Result, *task) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	feed.URL = "nats://" + listener.Addr().String()
	results, attempt := (&rig{t: t, feed: feed}).attempt(pipeline.Selector{})
	conn, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn, results, attempt
}

func TestCancellingEndsAHandshakeThatHangs(t *testing.T) {
	t.Parallel()
	conn, _, attempt := dialledBy(t, natsfeed.Config{})
	began := time.Now()
	attempt.stop()
	assert.Less(t, time.Since(began), 5*time.Second, "half of the time allowed for connecting")
	_, err := conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}

func TestBrokerThatGoesQuietEndsTheAttempt(t *testing.T) {
	t.Parallel()
	conn, results, attempt := dialledBy(t, natsfeed.Config{Heartbeat: 20 * time.Millisecond})
	_, err := io.WriteString(conn, `INFO {"max_payload":1048576,"headers":true}`+"\r\n")
	require.NoError(t, err)
	for lines := bufio.NewScanner(conn); lines.Text() != "PING"; {
		require.True(t, lines.Scan())
	}
	_, err = io.WriteString(conn, "PONG\r\n")
	require.NoError(t, err)

	require.ErrorContains(t, receive(t, results).Err, "no beat")
	assert.ErrorContains(t, attempt.result(t), "does not answer a ping")
}

func TestRefusedPasswordIsNotRepeated(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, &server.Options{Username: "fleet", Password: "right"})
	r.feed.URL = strings.Replace(r.feed.URL, "//", "//fleet:hunter2@", 1)
	log := r.captureLog()
	r.startPublisher()
	log.await(t, "Authorization Violation")
	_, attempt := r.attempt(pipeline.Selector{})
	err := attempt.result(t)

	require.ErrorContains(t, err, "Authorization Violation")
	assert.False(t, pipeline.IsTerminal(err))
	assert.NotContains(t, err.Error()+log.String(), "hunter2")
}

func TestFollowerNeedsFewPermissions(t *testing.T) {
	t.Parallel()
	reads := &server.SubjectPermission{Allow: []string{"$JS.API.STREAM.INFO.flags", "$JS.API.DIRECT.GET.flags.>"}}
	hears := func(subjects ...string) *server.Permissions {
		return &server.Permissions{Publish: reads, Subscribe: &server.SubjectPermission{Allow: subjects}}
	}
	r := newRigOn(t, &server.Options{Users: []*server.User{
		{Username: "publisher", Password: "p"},
		{Username: "follower", Password: "p", Permissions: hears("_INBOX.>", "flagpipe.flags.beat")},
		{Username: "deaf", Password: "p", Permissions: hears("_INBOX.>")},
	}})
	logIn := func(user string) { r.feed.URL = strings.Replace(r.broker.url(), "//", "//"+user+":p@", 1) }

	r.set("a", 1)
	logIn("publisher")
	p := r.startPublisher()
	logIn("follower")
	r.converge(p, "a", 1, r.startFollower())
	logIn("deaf")
	_, attempt := r.attempt(pipeline.Selector{})
	assert.ErrorContains(t, attempt.result(t), `Permissions Violation for Subscription to "flagpipe.flags.beat"`)
}
