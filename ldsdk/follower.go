package ldsdk

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

type result = subsystems.DataSynchronizerResult

// A follower turns a watcher's updates into the results that the SDK expects.
type follower struct {
	mirror     mirror
	persistent bool
	sending    bool // data has begun to flow

	// What the SDK was last told.
	state         interfaces.DataSourceState
	problem       interfaces.DataSourceErrorInfo
	environmentID string
}

func newFollower(log *slog.Logger, persistent bool) *follower {
	return &follower{mirror: newMirror(log, persistent), persistent: persistent}
}

func (f *follower) follow(u flagpipe.Update) (results []result) {
	// The SDK applies data only on a VALID result, and the first one ends its
	// start wait. So data is held back until Ready, and the true state follows it.
	f.sending = f.sending || u.Status.State == flagpipe.Valid || u.Status.Ready && !f.persistent
	if !f.sending {
		f.mirror.holdBack(u.Snapshot)
	} else {
		for _, set := range f.mirror.catchUp(u) {
			f.state, f.problem = interfaces.DataSourceStateValid, interfaces.DataSourceErrorInfo{}
			results = append(results, result{State: f.state, ChangeSet: set})
		}
	}

	state, problem := sdkState(u.Status), sdkError(u.Status)
	if state == interfaces.DataSourceStateInitializing {
		return results // the SDK would ignore it
	}
	newEnvironment := u.Status.EnvironmentID != f.environmentID
	if state != f.state || problem.Message != f.problem.Message {
		f.state, f.problem = state, problem
		results = append(results, result{State: state, Error: problem})
	} else if newEnvironment && len(results) == 0 {
		results = append(results, result{State: f.state, Error: f.problem})
	}
	if newEnvironment { // only then: the SDK's write of it races with evaluations
		f.environmentID = u.Status.EnvironmentID
		results[0].EnvironmentID = ldvalue.NewOptionalString(f.environmentID)
	}
	return results
}

func sdkState(s flagpipe.Status) interfaces.DataSourceState {
	switch {
	case s.State == flagpipe.Valid:
		return interfaces.DataSourceStateValid
	case s.State == flagpipe.Off:
		return interfaces.DataSourceStateOff
	case s.State == flagpipe.Interrupted || s.Ready:
		return interfaces.DataSourceStateInterrupted
	default:
		return interfaces.DataSourceStateInitializing
	}
}

func sdkError(s flagpipe.Status) interfaces.DataSourceErrorInfo {
	if s.State == flagpipe.Valid {
		return interfaces.DataSourceErrorInfo{}
	}
	info := interfaces.DataSourceErrorInfo{Kind: interfaces.DataSourceErrorKindUnknown, Time: time.Now()}
	if s.LastError == nil {
		info.Message = "no source has confirmed the data yet"
		return info
	}
	info.Message = s.LastError.Error()
	_, network := errors.AsType[net.Error](s.LastError)
	if status := decisiveStatus(s); status != nil {
		info.Kind, info.StatusCode = interfaces.DataSourceErrorKindErrorResponse, status.Code
	} else if errors.Is(s.LastError, pipeline.ErrInvalidData) {
		info.Kind = interfaces.DataSourceErrorKindInvalidData
	} else if network || errors.Is(s.LastError, io.ErrUnexpectedEOF) || errors.Is(s.LastError, io.EOF) {
		info.Kind = interfaces.DataSourceErrorKindNetworkError
	}
	return info
}

// decisiveStatus prefers, among the many errors of an exhausted pipeline, one
// that retired a synchronizer to an initializer's passing 503.
func decisiveStatus(s flagpipe.Status) *transport.StatusError {
	if errors.Is(s.LastError, flagpipe.ErrExhausted) {
		for _, source := range s.Sources {
			if status, ok := errors.AsType[*transport.StatusError](source.LastError); ok && source.Role != flagpipe.RoleInitializer {
				return status
			}
		}
	}
	status, _ := errors.AsType[*transport.StatusError](s.LastError)
	return status
}
