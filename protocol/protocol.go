// Package protocol turns the bytes of LaunchDarkly's Flag Delivery protocols,
// FDv2 and FDv1, into change sets and directives. It opens no connection, so a
// transport of any kind can reuse it.
//
// A whole poll's body goes to [DecodePoll] or [DecodeFDv1Poll]; a stream's
// events go one by one to a [Decoder] or an [FDv1Decoder]. Each makes one
// validating pass over the JSON and copies the objects out, so the caller may
// reuse its buffers. Limiting the size of the input is the caller's job; for
// FDv1, whose entries can be tiny, also give that limit as [FDv1Decoder.MaxBytes].
//
// Errors for data that cannot be used wrap [pipeline.ErrInvalidData]. An error
// may quote a server's text, such as a key or a reason, and never cuts it.
// Before logging one, the caller should mask its secrets and then bound its
// length: a cut made first could leave most of a secret unmasked.
package protocol

import (
	"fmt"
	"strconv"

	"github.com/flagpipe/flagpipe/pipeline"
)

// An Outcome is what an event, or a whole poll, amounts to. Most events of a
// stream have the zero Outcome.
type Outcome struct {
	// Data is a completed change set.
	Data *pipeline.ChangeSet
	// Fallback is the directive that a goodbye carried.
	Fallback *pipeline.Directive
	// Goodbye means that the server has ended the attempt, in an orderly way.
	Goodbye bool
	// Aborted means that the server reported an error, and the changes not yet
	// completed were dropped. The stream goes on.
	Aborted bool
	// Reason is the server's own text for a goodbye or an error, if it gave any.
	Reason string
}

func invalid(problem string) error {
	return fmt.Errorf("%w: %s", pipeline.ErrInvalidData, problem)
}

// longText is the length past which a key or a reason is not worth the copies
// that quoting or repairing it would take.
const longText = 64 << 10

// quote never cuts: it gives all of a server's text or none of it.
func quote(text string) string {
	if len(text) > longText {
		return fmt.Sprintf("(a text of %d bytes)", len(text))
	}
	return strconv.Quote(text)
}
