package plan

import (
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/internal/deadline"
)

const (
	// backupsEvery is the time between rounds, less a random 0 to 20%.
	backupsEvery = time.Minute
	// maxBackupDelay is how long a round may hold up the next live attempt.
	maxBackupDelay = 5 * time.Second
)

// backups are asked in rounds, once each, in the gaps between the other sources'
// attempts. They never have the turn, so nothing that they do moves it.
type backups struct {
	all  roster
	left roster // those still to ask in this round

	inRound  bool
	awaited  bool // the first round has not ended
	nextAt   time.Time
	running  bool // the attached source is a backup, and its result counts
	started  time.Time
	transfer transfer
}

// backupsWanted reports whether a round should begin once its time has come.
func (p *Plan) backupsWanted() bool {
	b := &p.backups
	if len(b.all) == 0 || b.inRound || p.turn.running || !p.cacheWaitEnd.IsZero() {
		return false
	}
	return p.status.State == Interrupted || p.cfg.BackupsFirst && b.awaited
}

// advanceBackups begins a round or ends one, as is due.
func (p *Plan) advanceBackups(now time.Time) {
	b := &p.backups
	if p.backupsWanted() && !now.Before(b.nextAt) {
		b.inRound, b.left = true, slices.DeleteFunc(slices.Clone(b.all), func(s *sourceState) bool { return s.abandoned })
	}
	if b.running && deadline.Due(p.backupDeadline(), now) {
		p.backupDone(now, nothingDelivered(now.Sub(b.started).Round(time.Millisecond)))
	}
	if b.inRound && !b.running && len(b.left) == 0 {
		p.endBackupRound(now)
	}
	if b.awaited && !b.inRound && p.graceEnd.IsZero() {
		p.becomeReady(now) // a live attempt is under way, so the backups must wait
	}
}

func (p *Plan) endBackupRound(now time.Time) {
	b := &p.backups
	first := b.awaited
	b.inRound, b.awaited = false, false
	if p.status.State == Interrupted { // else the start has yet to fail, and they are asked again if it does
		b.nextAt = now.Add(backupsEvery - p.jitter(backupsEvery/5))
	}
	if first && p.turn.source == nil && !p.fallback.open() && p.status.State == Interrupted {
		p.choose(now, nil) // whether anything is left depended on this round
	}
	if p.graceEnd.IsZero() {
		p.becomeReady(now)
	}
}

func (p *Plan) startBackup(now time.Time) *Start {
	b := &p.backups
	s := b.left[0]
	b.left, b.running, b.started, b.transfer = b.left[1:], true, now, transfer{}
	p.attached = s
	p.emit(Transition{Kind: AttemptStarted, At: now, Source: s.Name, Role: s.Role})
	return &Start{Source: s.index, Name: s.Name, Role: s.Role, Resume: p.resumes(s)}
}

// backupDeadline is when Advance next has work for the backups.
func (p *Plan) backupDeadline() time.Time {
	b := &p.backups
	if p.backupsWanted() {
		return b.nextAt
	}
	if !b.running {
		return time.Time{}
	}
	limit := b.transfer.extend(b.started.Add(p.cfg.StartTimeout), p.cfg.StartTimeout)
	if p.turn.source == nil || p.held == noData && !b.transfer.began.IsZero() {
		return limit
	}
	share := maxBackupDelay / time.Duration(len(b.all))
	return deadline.Earliest(limit, deadline.Later(p.startsAt(), b.started.Add(share)))
}

// backupDone ends the running backup's attempt. Its error is only shown.
func (p *Plan) backupDone(now time.Time, err error) {
	s, before := p.attached, p.attached.LastError
	p.backups.running, s.LastError = false, nil
	if err == nil {
		return
	}
	s.setError(err)
	if before == nil || before.Error() != s.LastError.Error() {
		p.emit(Transition{Kind: BackupFailed, At: now, Source: s.Name, Err: err})
	}
}
