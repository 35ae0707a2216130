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

// backups are asked in rounds, once each, in the gaps between the live sources'
// attempts. A backup is never the active source, so it cannot cause a switch.
type backups struct {
	all               sourceList
	firstRoundPending bool // there are backups, and their first round has not ended
	nextRoundAt       time.Time

	inRound      bool
	delaysReady  bool       // readiness waits for this round to end, even past ReadyGrace
	notYetAsked  sourceList // in this round
	running      bool       // the attached source is a backup, and its result counts
	attemptBegan time.Time
	transfer     transfer
}

// backupRoundAt is when a round should begin, and whether one is wanted at all.
func (p *Plan) backupRoundAt() (at time.Time, wanted bool) {
	b, t := &p.backups, &p.turn
	switch {
	case len(b.all) == 0 || b.inRound || !p.cacheWaitEnd.IsZero():
		return at, false
	case !t.running:
		return b.nextRoundAt, p.status.State == Interrupted || p.backupsComeFirst()
	case t.faultBegan.IsZero():
		return at, false
	case b.firstRoundPending && p.status.Vouched == 0: // the start has failed
		at = t.faultBegan
	default: // a fault that passes should not cost the source its connection
		at = t.faultBegan.Add(p.cfg.StartTimeout)
	}
	return p.extendedByProgress(deadline.Later(at, b.nextRoundAt), stallLimit), true
}

// makeRoomForBackups ends an attempt that is riding out a fault. The source starts again
// after the round, or when it would next have polled.
func (p *Plan) makeRoomForBackups() {
	t := &p.turn
	if t.running && t.source.interval > 0 {
		t.source.nextPollAt = t.faultHeard.Add(t.source.interval)
	}
	t.running = false
}

func (p *Plan) backupsComeFirst() bool { return p.cfg.BackupsFirst && p.backups.firstRoundPending }

// advanceBackups begins a round, times a backup out, or ends a round, if that is due.
func (p *Plan) advanceBackups(now time.Time) {
	b := &p.backups
	if at, wanted := p.backupRoundAt(); wanted && !now.Before(at) {
		p.makeRoomForBackups()
		b.inRound = true
		b.delaysReady = p.data == noData || p.backupsComeFirst()
		b.notYetAsked = slices.DeleteFunc(slices.Clone(b.all), func(s *sourceState) bool { return s.abandoned })
	}
	if deadline.Due(p.backupTimeoutAt(), now) {
		p.endBackupAttempt(now, nothingDelivered(now.Sub(b.attemptBegan).Round(time.Millisecond)))
	}
	if b.inRound && !b.running && len(b.notYetAsked) == 0 {
		p.endBackupRound(now)
	}
}

func (p *Plan) endBackupRound(now time.Time) {
	b := &p.backups
	if p.backupsComeFirst() { // the live sources get their grace only now
		p.graceEnd = now.Add(p.cfg.ReadyGrace)
	}
	b.inRound, b.delaysReady, b.firstRoundPending = false, false, false
	// A round that came before the start sets no wait: if the start fails, they are asked again at once.
	if p.status.State == Interrupted {
		b.nextRoundAt = now.Add(backupsEvery - p.jitter(backupsEvery/5))
	}
	if p.turn.awaitsBackups {
		p.activate(now, nil)
	}
}

func (p *Plan) startBackup(now time.Time) *Start {
	b := &p.backups
	s := b.notYetAsked[0]
	b.notYetAsked = b.notYetAsked[1:]
	b.running, b.attemptBegan, b.transfer = true, now, transfer{}
	p.attached = s
	p.emit(Transition{Kind: AttemptStarted, At: now, Source: s.Name, Role: s.Role})
	return &Start{Source: s.index, Name: s.Name, Role: s.Role, Resume: p.resumes(s)}
}

// backupsDueAt is when Advance next has work for the backups.
func (p *Plan) backupsDueAt() time.Time {
	if at, wanted := p.backupRoundAt(); wanted {
		return at
	}
	return p.backupTimeoutAt()
}

// backupTimeoutAt is when the running backup is cancelled. It has StartTimeout, like an
// initializer, but only its share of maxBackupDelay if a live source is waiting to start.
func (p *Plan) backupTimeoutAt() time.Time {
	b := &p.backups
	if !b.running {
		return time.Time{}
	}
	limit := b.transfer.extend(b.attemptBegan.Add(p.cfg.StartTimeout), p.cfg.StartTimeout)
	if p.turn.source == nil || p.data == noData && b.transfer.underWay() {
		return limit
	}
	share := maxBackupDelay / time.Duration(len(b.all))
	return deadline.Earliest(limit, deadline.Later(p.startsAt(), b.attemptBegan.Add(share)))
}

// endBackupAttempt records the backup's error in its own status, and nowhere else. It is
// logged only in an outage, where the backup was needed, and a repeat is not logged.
func (p *Plan) endBackupAttempt(now time.Time, err error) {
	s := p.attached
	p.backups.running, s.LastError = false, nil
	if err == nil {
		s.loggedError = ""
		return
	}
	s.setError(err)
	if p.status.State == Interrupted && s.loggedError != err.Error() {
		s.loggedError = err.Error()
		p.emit(Transition{Kind: BackupFailed, At: now, Source: s.Name, Err: err})
	}
}
