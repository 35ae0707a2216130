package pipeline

import (
	"errors"
	"fmt"
	"time"
)

// ErrInvalidData is wrapped by errors for data that arrived but cannot be used.
// After two such failures in a row the loop stops sending its selector, so
// that the next attempt asks for everything.
var ErrInvalidData = errors.New("invalid flag data")

// ErrSelectorRefused is wrapped by the error for a request that the server may serve
// without its selector. The loop then sends none until a [Full] has come.
var ErrSelectorRefused = errors.New("the next request goes without the selector")

// ErrBehind is wrapped by the error of a source whose data is, or may be, older than the
// data held. The loop goes on sending its selector, however often that happens.
var ErrBehind = errors.New("the data held is kept")

// ErrOtherEnvironment is wrapped by the error for a copy of another environment's flags.
var ErrOtherEnvironment = errors.New("another environment's flags are refused")

// These say how a server has answered. A transport.StatusError is each of them that fits its status.
var (
	// ErrRefused is wrapped by the error for any answer that is not a success.
	ErrRefused = errors.New("the server refused the request")
	// ErrNotFound means that the server has no such route. If it is [Terminal] for every
	// FDv2 source, the loop turns to the Config's Standby.
	ErrNotFound = fmt.Errorf("%w: it has no such route", ErrRefused)
	// ErrServerFault means that the server itself failed. The selector may be the
	// cause, so after ten of these the loop leaves it out once.
	ErrServerFault = fmt.Errorf("%w: it has a fault of its own", ErrRefused)
)

// Terminal marks err as one that retrying will not cure. A source that returns
// it is retired. Terminal(nil) is nil.
func Terminal(err error) error {
	if err == nil {
		return nil
	}
	return &terminalError{err}
}

// IsTerminal reports whether err, or an error that it wraps, came from [Terminal].
func IsTerminal(err error) bool {
	_, ok := errors.AsType[*terminalError](err)
	return ok
}

// RetryAfter marks err so that the source that returns it is not restarted
// sooner than d. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &delayedError{error: err, delay: max(d, RetryDelay(err))}
}

// RetryDelay returns the longest delay that [RetryAfter] gave err, or zero.
func RetryDelay(err error) time.Duration {
	if delayed, ok := errors.AsType[*delayedError](err); ok {
		return delayed.delay
	}
	return 0
}

type terminalError struct{ error }

func (e *terminalError) Unwrap() error { return e.error }

type delayedError struct {
	error
	delay time.Duration
}

func (e *delayedError) Unwrap() error { return e.error }
