package outcometest

import (
	"time"

	sim "github.com/flagpipe/flagpipe/internal/rig/simserver"
)

// The bounds that docs/behaviour.md states.

const maxLogLinesAnHour = 1000

func slowTransfer(a answer) bool {
	return a.Transfer > 20*time.Second || a.Instead == sim.Endless || a.After == sim.Endless
}

// catchUp is how long the data may be behind once a fresh request would be served.
func (s schedule) catchUp() time.Duration {
	round := 10*time.Minute + 2*s.Interval
	if s.has(slowTransfer) {
		round += 20 * time.Minute
	}
	bound := 10*time.Minute + round
	if s.has(func(a answer) bool { return a.ToSelector/100 == 5 }) {
		bound += 10 * round
	}
	if s.has(answer.directs) {
		bound += 70 * time.Minute
	}
	if s.has(answer.refuses) {
		bound += time.Hour
	}
	return bound
}

// validLag is how far behind the data may be while the state is Valid.
func (s schedule) validLag() time.Duration {
	bound := 6*time.Minute + s.Interval
	if s.has(slowTransfer) {
		bound += 20 * time.Minute
	}
	return bound
}

func (s schedule) requestsAnHour() int {
	if s.has(answer.directs) {
		return 15_000
	}
	return 600
}
