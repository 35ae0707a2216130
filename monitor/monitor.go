// Package monitor has the types in which a pipeline reports on itself: the events in
// its history, and the sources and the counts in its status.
package monitor

// Role is the list in the pipeline's Config that a source is in.
type Role string

// The roles.
const (
	Initializer  Role = "initializer"
	Synchronizer Role = "synchronizer"
	FDv1         Role = "fdv1"
	Backup       Role = "backup"
)

// Standing says whether a source may be chosen.
type Standing string

// The standings.
const (
	// Available sources may be chosen.
	Available Standing = "available"
	// Suspended synchronizers wait for a fallback to end.
	Suspended Standing = "suspended"
	// Retired sources gave a terminal error, or did not stop when told to.
	Retired Standing = "retired"
)

// SourceStatus describes one configured source.
type SourceStatus struct {
	Name     string
	Role     Role
	Standing Standing
	// LastError is the source's latest error since it last delivered.
	LastError error
}

// Counts are totals since Run began.
type Counts struct {
	// ChangeSets counts those accepted from sources, a None included.
	ChangeSets int64
	// Errors counts the sources' errors, time-outs and rejected change sets.
	Errors int64
	// Failovers counts moves to the next synchronizer.
	Failovers int64
	// Fallbacks counts the fallbacks begun, and Recoveries those ended.
	Fallbacks, Recoveries int64
	// Rejections counts the change sets that were malformed, or that a stage rejected.
	Rejections int64
	// PassedOver counts the live sources' change sets that were older than the data held.
	PassedOver int64
}
