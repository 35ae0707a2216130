package relaytest

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"
)

// StartRedis returns the address of an empty Redis. That is miniredis, unless
// FLAGPIPE_REDIS_SERVER names a redis-server to run. full makes it refuse writes, or take them again.
func StartRedis(t *testing.T) (address string, full func(bool)) {
	program := os.Getenv("FLAGPIPE_REDIS_SERVER")
	if program == "" {
		server := miniredis.RunT(t)
		return server.Addr(), func(on bool) { server.SetError(map[bool]string{true: "OOM command not allowed"}[on]) }
	}

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address = free.Addr().String()
	require.NoError(t, free.Close())
	server := exec.Command(program, "--bind", "127.0.0.1", "--port", strconv.Itoa(free.Addr().(*net.TCPAddr).Port), "--save", "", "--dir", t.TempDir()) //nolint:gosec // the tester names it
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait() // it reports the kill
	})
	require.Eventually(t, func() bool { return command(address, "PING") == nil }, 30*time.Second, 10*time.Millisecond)
	return address, func(on bool) {
		require.NoError(t, command(address, "CONFIG SET maxmemory "+map[bool]string{true: "1", false: "0"}[on]))
	}
}

func command(address, line string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err = conn.Write([]byte(line + "\r\n")); err == nil {
		_, err = conn.Read(make([]byte, 64))
	}
	return err
}
