package persist

import (
	"time"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
	"github.com/flagpipe/flagpipe/pipeline"
)

// The marks are two deleted flags, which no SDK evaluates or lists.
var (
	// filledID is missing from a store that has been emptied, or that another SDK has
	// rewritten. IsInitialized cannot tell: once true, the SDK's wrapper keeps it so.
	filledID   = pipeline.ItemID{Kind: pipeline.KindFlag, Key: "$flagpipe-empty"}
	filledMark = model.Parsed{Version: 1}
	// dateID has the store's date as its version, so the store itself declines an earlier one.
	dateID = pipeline.ItemID{Kind: pipeline.KindFlag, Key: "$flagpipe-confirmed"}
)

const (
	// epoch is the start of 1999. Some SDKs read a version into 32 bits, and the seconds
	// since then fit until 2067.
	epoch = 915148800
	// maxSkew is how far in the future a date may be, and still count.
	maxSkew = 10 * time.Second
)

// roundUp gives the date of data confirmed at t. It is never earlier than t.
func roundUp(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }

func dateMark(date time.Time) model.Parsed { return model.Parsed{Version: int(date.Unix() - epoch)} }

// dateOf returns zero for a mark that is missing.
func dateOf(mark model.Parsed) time.Time {
	if mark.Version <= 0 {
		return time.Time{}
	}
	return time.Unix(epoch+int64(mark.Version), 0)
}

// unlessFuture returns zero for a date from a clock that is wrong. Waiting for such a
// date would stop every write.
func unlessFuture(date time.Time) time.Time {
	if time.Until(date) > maxSkew {
		return time.Time{}
	}
	return date
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
