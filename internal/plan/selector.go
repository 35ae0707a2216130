package plan

const (
	maxInvalidRuns  = 2
	maxServerErrors = 10
)

// selectorTrust is what counts against the selector held. A Full or a Partial
// brings a new selector, and clears it.
type selectorTrust struct {
	invalidRuns int
	refused     bool
}

// resumes decides whether the attempt that s is starting gets the selector.
func (p *Plan) resumes(s *sourceState) bool {
	if s.serverErrors >= maxServerErrors {
		// The selector may be what the server fails on. Only this attempt goes
		// without, so that an outage seldom ends in a full transfer.
		s.serverErrors = 0
		return false
	}
	// After repeated invalid data, the same selector would only bring the same delta again.
	return !p.selector.refused && p.selector.invalidRuns < maxInvalidRuns
}
