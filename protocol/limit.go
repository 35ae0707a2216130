package protocol

import "fmt"

const (
	// minItemBytes is the least that an FDv1 entry counts for. An entry may take
	// 6 bytes to send, and takes about 400 in the list of changes, the stream's
	// versions, the store and a watcher's list. FDv2 needs no such rule, since an
	// event's own fields make it large enough.
	minItemBytes = 128
	// minAllowance keeps the rule from refusing a handful of entries under a very
	// small limit.
	minAllowance = 64 << 10
)

// An allowance counts what FDv1 entries hold in memory against a caller's limit.
type allowance struct {
	limit int64 // none if zero
	used  int64
}

// take counts an entry that holds size bytes.
func (a *allowance) take(size int) error {
	a.used += int64(max(size, minItemBytes))
	if a.limit <= 0 || a.used <= max(a.limit, minAllowance) {
		return nil
	}
	return invalid(fmt.Sprintf("too many entries for the limit of %d bytes (MaxBytes), where each counts as at least %d",
		a.limit, minItemBytes))
}
