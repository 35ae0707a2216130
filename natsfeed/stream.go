package natsfeed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// This file fits the feed to the limits of an account, or of a stream made beforehand.

const (
	maxPartBytes = 256 << 10
	// headerBytes is room for a part's headers but for the environment. They count towards its size.
	headerBytes   = 128
	minMaxMsgSize = 2 * headerBytes

	// The range of max_bytes to try, on an account that requires one.
	largestMaxBytes, smallestMaxBytes = 256 << 20, 64 << 10
)

// The server's error codes that the client has no names for.
const (
	codeAccountExhausted jetstream.ErrorCode = 10002
	codeNoSuitablePeers  jetstream.ErrorCode = 10005
	codeStorageExhausted jetstream.ErrorCode = 10047
	codeStoreFailed      jetstream.ErrorCode = 10077 // a limit of the stream's, such as max_bytes
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeMaxBytesTooLarge jetstream.ErrorCode = 10122
)

var errFull = errors.New("the stream has no room")

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// openStream returns a stream that the publisher may write and purge.
func openStream(ctx context.Context, js jetstream.JetStream, cfg Config) (jetstream.Stream, error) {
	subjects := []string{logPrefix(cfg.Stream) + ">"}
	stream, err := js.Stream(ctx, cfg.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = createStream(ctx, js, cfg, subjects)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the stream %q: %w", cfg.Stream, err)
	}
	switch has := stream.CachedInfo().Config; {
	case !slices.Equal(has.Subjects, subjects): // someone else's, which must not be purged
		return nil, fmt.Errorf("the stream %q exists, with subjects other than %s", cfg.Stream, subjects[0])
	case has.Retention != jetstream.LimitsPolicy: // it would drop records that followers have yet to read
		return nil, fmt.Errorf("the stream %q has the retention %q, and needs %q", cfg.Stream, has.Retention, jetstream.LimitsPolicy)
	case has.MaxMsgSize > 0 && has.MaxMsgSize < minMaxMsgSize:
		return nil, fmt.Errorf("the stream %q has a max_msg_size of %d, and needs at least %d", cfg.Stream, has.MaxMsgSize, minMaxMsgSize)
	}
	return stream, nil
}

func createStream(ctx context.Context, js jetstream.JetStream, cfg Config, subjects []string) (jetstream.Stream, error) {
	want := jetstream.StreamConfig{
		Name: cfg.Stream, Subjects: subjects, Replicas: cfg.Replicas, MaxBytes: cfg.MaxBytes,
		AllowDirect: true,                 // any replica answers followers
		Discard:     jetstream.DiscardNew, // at a limit: fail a write, keep the snapshot
	}
	stream, err := js.CreateStream(ctx, want)
	if !hasCode(err, codeMaxBytesRequired) {
		return stream, err
	}
	// Asking is the one way to learn the least of the account's, its tier's and the servers' limits.
	for want.MaxBytes = largestMaxBytes; want.MaxBytes >= smallestMaxBytes; want.MaxBytes /= 2 {
		stream, err = js.CreateStream(ctx, want)
		if !hasCode(err, codeAccountExhausted, codeNoSuitablePeers, codeStorageExhausted, codeMaxBytesTooLarge) {
			break
		}
	}
	if err == nil {
		cfg.Logger.Info("created the stream with a max_bytes, which the account requires", "stream", cfg.Stream, "max_bytes", want.MaxBytes)
	}
	return stream, err
}

// partBytes is how much of a record one message can carry.
func partBytes(maxPayload int64, maxMsgSize int32, environment string) int {
	limit := maxPayload
	if maxMsgSize > 0 {
		limit = min(limit, int64(maxMsgSize))
	}
	return int(max(1, min(maxPartBytes, limit-headerBytes-int64(len(environment)))))
}
