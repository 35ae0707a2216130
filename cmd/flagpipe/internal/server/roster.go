package server

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/keyfile"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
	"github.com/flagpipe/flagpipe/relay"
)

// A roster is the environments at one moment. It never changes.
type roster struct {
	served  []*servedEnv
	byRelay map[*relay.Handler]*servedEnv
	// failed says why each of the others cannot start.
	failed map[string]error
}

func (s *Server) envs() []*servedEnv { return s.roster.Load().served }

func (r *roster) named(name string) *servedEnv {
	if at := slices.IndexFunc(r.served, func(e *servedEnv) bool { return cmp.Or(e.name, defaultName) == name }); at >= 0 {
		return r.served[at]
	}
	return nil
}

// mayLackAKey reports whether an environment has failed to start, or has a key that the server
// has not accepted. An unknown key may then be a right one.
func (r *roster) mayLackAKey() bool {
	return len(r.failed) > 0 || slices.ContainsFunc(r.served, (*servedEnv).keyInDoubt)
}

// changeRoster publishes a changed copy. Calls must not overlap.
func (s *Server) changeRoster(change func(*roster)) {
	before := s.roster.Load()
	next := &roster{slices.Clone(before.served), maps.Clone(before.byRelay), maps.Clone(before.failed)}
	change(next)
	s.roster.Store(next)
}

// A keyError fails its own environment, and no other.
type keyError struct{ error }

func (k keyError) Unwrap() error { return k.error }

// addFirst adds the environments of the start.
func (s *Server) addFirst(ctx context.Context) error {
	var firstFault error
	for _, settings := range s.cfg.Environments {
		_, err := s.add(ctx, settings)
		if _, isKeyError := errors.AsType[keyError](err); isKeyError && len(s.cfg.Environments) > 1 && !s.cfg.ExitIfRefused {
			s.noteFailure(settings.Name, err)
			firstFault = cmp.Or(firstFault, inEnvironment(settings.Name, err))
		} else if err != nil {
			return inEnvironment(settings.Name, err)
		}
	}
	if len(s.envs()) == 0 {
		return firstFault
	}
	return nil
}

func (s *Server) add(ctx context.Context, settings Environment) (*servedEnv, error) {
	e, err := s.newEnvironment(ctx, settings)
	if err != nil {
		return nil, err
	}
	s.keyChange.Lock()
	defer s.keyChange.Unlock()
	if err := s.router.Route(e.relay, e.acceptedKeys()); err != nil {
		return nil, usage.Mistake(err)
	}
	s.changeRoster(func(r *roster) {
		r.served, r.byRelay[e.relay] = append(r.served, e), e
		delete(r.failed, e.name)
	})
	return e, s.metrics.add(e)
}

func (s *Server) noteFailure(name string, err error) {
	if before := s.roster.Load().failed[name]; before == nil || before.Error() != err.Error() {
		s.cfg.Logger.Error("environment not started", "environment", name, "error", err)
		s.changeRoster(func(r *roster) { r.failed[name] = err })
	}
}

// followKeyDir starts an environment for each new key file. A file counts once two looks
// have found it, so that one which is only on its way to another name does not.
func (s *Server) followKeyDir(ctx context.Context, start func(*servedEnv)) {
	var before map[string]string
	for s.cfg.KeyDir != "" {
		files, _ := keyfile.InFolder(s.cfg.KeyDir) // each key file's own watch reports a folder that has gone
		for name, path := range before {
			switch now := s.roster.Load(); {
			case s.stopping.Load(), now.named(name) != nil:
			case files[name] != "":
				s.tryNew(ctx, name, path, start)
			case now.failed[name] != nil:
				s.changeRoster(func(r *roster) { delete(r.failed, name) })
			}
		}
		before = files
		select {
		case <-ctx.Done():
			return
		case <-time.After(listFolderEvery):
		}
	}
}

func (s *Server) tryNew(ctx context.Context, name, keyFile string, start func(*servedEnv)) {
	settings, err := s.cfg.NewEnvironment(name)
	var e *servedEnv
	settings.KeyFile = keyFile
	if err == nil {
		e, err = s.add(ctx, settings)
	}
	if e != nil {
		e.logger.Info("environment added")
		start(e)
	} else if ctx.Err() == nil {
		s.noteFailure(name, err)
	}
}
