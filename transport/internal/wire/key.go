package wire

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

func checkKey(key string) error {
	switch {
	case key == "":
		return errors.New("the SDK key is missing")
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the SDK key has a character that cannot be in an HTTP header: copy it again")
	default:
		return nil
	}
}

// withKey makes a request with the endpoint's key. If that is a new one and is refused,
// it makes the request again with the key that fetched the data held, and keeps to that
// key until the endpoint's changes.
func (s *Session) withKey(request func() error) error {
	wanted := s.target.keys.Wanted()
	if s.refusal == nil || wanted != s.refusedKey {
		s.key, s.refusal = wanted, nil
		err := checkKey(wanted)
		refused := err != nil
		if !refused {
			err = request()
			status, answered := errors.AsType[*transport.StatusError](err)
			refused = errors.Is(err, pipeline.ErrOtherEnvironment) ||
				answered && (status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden)
		}
		if !refused || wanted == s.heldKey {
			return err
		}
		s.key, s.refusedKey, s.refusal = s.heldKey, wanted, s.Explain(fmt.Errorf("the new SDK key is refused: %w", err))
	}
	return request()
}

// describeKey has the keyring told which key fetched r's data, once that is applied.
func (s *Session) describeKey(r *pipeline.Result) error {
	if s.key != s.heldKey && r.Data.Intent != pipeline.Full {
		return fmt.Errorf("%w: a change set of intent %q answered a new key's request for everything", pipeline.ErrInvalidData, r.Data.Intent)
	}
	s.heldKey = s.key
	keys, key, refusal := s.target.keys, s.key, s.refusal
	if working, known := keys.Working(); key != working || refusal != known { //nolint:errorlint // the very same refusal
		r.OnApplied, r.KeyRefused = func() { keys.SetWorking(key, refusal) }, refusal
	}
	return nil
}
