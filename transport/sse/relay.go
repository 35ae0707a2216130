package sse

import (
	"time"

	"github.com/flagpipe/flagpipe/internal/freshness"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/internal/wire"
)

// maxCutOff is above the loop's default time for a failover, which so comes first.
const maxCutOff = 3 * time.Minute

// relayState is what a stream knows of its server, if that is a flagpipe relay.
type relayState struct {
	wire.Upstream
	cutOffSince time.Time
	reported    string // the last report, without its age

	// A relay sends a change's report after the change, which is held until then. So a
	// report never speaks for data that has yet to arrive.
	held *pipeline.ChangeSet
}

func relayStateOf(u wire.Upstream) relayState {
	return relayState{Upstream: u, cutOffSince: time.Now()}
}

// hear takes a report, and says whether the loop should be told at once.
func (r *relayState) hear(session *wire.Session, report freshness.Report, text []byte) (news bool) {
	if report.CutOff != r.CutOff {
		r.cutOffSince = time.Now()
	}
	reported := freshness.WithoutAge(text)
	news, r.reported = reported != r.reported, reported
	session.Hear(&r.Upstream, report)
	return news
}

// hold merges set into the changes that wait for their report.
func (r *relayState) hold(set *pipeline.ChangeSet) {
	if r.held == nil || r.held.Intent == pipeline.None || set.Intent == pipeline.Full {
		r.held = set
	} else if set.Intent == pipeline.Partial {
		r.held.Changes, r.held.Selector = append(r.held.Changes, set.Changes...), set.Selector
	}
}

func (r *relayState) cutOffTooLong() bool {
	return r.CutOff && r.held == nil && time.Since(r.cutOffSince) >= maxCutOff
}
