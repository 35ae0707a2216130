package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"
)

// A redisStore is one process's keys in Redis. Its zero value stands for no Redis.
// It sends its two commands itself, so that the library's module needs no Redis client.
type redisStore struct{ address, prefix string }

// newRedisStore picks a new prefix, so that no relay starts from the flags of an earlier trial.
func newRedisStore(rawURL string) (redisStore, error) {
	if rawURL == "" {
		return redisStore{}, nil
	}
	u, err := url.Parse(rawURL)
	if err != nil || u.Port() == "" || rawURL != "redis://"+u.Host {
		return redisStore{}, errors.New("write -redis as redis://host:port, with no password or database")
	}
	return redisStore{u.Host, "relayload-" + rand.Text()}, nil
}

func (s redisStore) url() string { return "redis://" + s.address }

// awaitFilled keeps the relay's first write out of the figures.
func (s redisStore) awaitFilled(ctx context.Context) error {
	for s.address != "" {
		if found, err := s.count(ctx, "EXISTS", "$inited"); found > 0 || err != nil {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (s redisStore) remove() {
	if s.address != "" {
		_, _ = s.count(context.Background(), "DEL", "$inited", "features", "segments") // what stays spoils no figure
	}
}

// count runs a command that takes keys and answers with a number.
func (s redisStore) count(ctx context.Context, command string, keys ...string) (n int, _ error) {
	const limit = 5 * time.Second
	conn, err := (&net.Dialer{Timeout: limit}).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return 0, fmt.Errorf("reaching Redis: %w", err)
	}
	defer func() { _ = conn.Close() }()
	for _, key := range keys {
		command += " " + s.prefix + ":" + key
	}
	_ = conn.SetDeadline(time.Now().Add(limit))
	_, errWrite := conn.Write([]byte(command + "\r\n"))
	answer, errRead := bufio.NewReader(conn).ReadString('\n')
	if err := errors.Join(errWrite, errRead); err != nil {
		return 0, fmt.Errorf("asking Redis: %w", err)
	}
	if _, err := fmt.Sscanf(answer, ":%d", &n); err != nil {
		return 0, fmt.Errorf("the answer of Redis is %q", strings.TrimSpace(answer))
	}
	return n, nil
}
