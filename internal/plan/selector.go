package plan

const (
	maxInvalidSets  = 2
	maxServerErrors = 10
)

// selectorTrust records the reasons to doubt the selector held. A Full or a Partial brings
// a new selector, and so clears them.
type selectorTrust struct {
	invalidSets int
	refused     bool
}

// resumes decides whether the attempt that s is starting gets the selector.
func (p *Plan) resumes(s *sourceState) bool {
	if s.serverErrors >= maxServerErrors {
		// The server may be failing because of the selector. Only this attempt goes
		// without it, so that an outage seldom ends in a full transfer.
		s.serverErrors = 0
		return false
	}
	// After repeated invalid data, the same selector would only bring the same delta again.
	return !p.selector.refused && p.selector.invalidSets < maxInvalidSets
}
