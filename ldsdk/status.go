package ldsdk

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldvalue"
	"github.com/launchdarkly/go-server-sdk/v7/interfaces"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

// A toldStatus is what the SDK was last told of the pipeline's status.
type toldStatus struct {
	state         interfaces.DataSourceState
	problem       interfaces.DataSourceErrorInfo
	environmentID string
}

// update takes the state and the error from now, and reports whether they are news.
func (t *toldStatus) update(now state) bool {
	state, problem := sdkState(now), sdkError(now.status)
	if state == interfaces.DataSourceStateInitializing || state == t.state && problem.Message == t.problem.Message {
		return false
	}
	t.state, t.problem = state, problem
	return true
}

// newEnvironment returns the ID only if it has changed, since the SDK's write of
// it races with evaluations.
func (t *toldStatus) newEnvironment(s flagpipe.Status) ldvalue.OptionalString {
	if s.EnvironmentID == t.environmentID {
		return ldvalue.OptionalString{}
	}
	t.environmentID = s.EnvironmentID
	return ldvalue.NewOptionalString(s.EnvironmentID)
}

func sdkState(now state) interfaces.DataSourceState {
	switch s := now.status; {
	case s.State == flagpipe.Valid && !now.serving(): // a persistent store may be newer
		return interfaces.DataSourceStateInitializing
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
			if status, ok := errors.AsType[*transport.StatusError](source.LastError); ok && source.Role != monitor.Initializer && source.Role != monitor.Backup {
				return status
			}
		}
	}
	status, _ := errors.AsType[*transport.StatusError](s.LastError)
	return status
}
