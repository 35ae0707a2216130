package main

import (
	"encoding/json"
	"io"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

type jsonUpdate struct {
	Time           time.Time      `json:"time"`
	State          flagpipe.State `json:"state"`
	Ready          bool           `json:"ready"`
	Source         string         `json:"source"`
	Fallback       bool           `json:"fallback"`
	RecoversAt     time.Time      `json:"recoversAt,omitzero"`
	Error          string         `json:"error,omitempty"`
	OverridesError string         `json:"overridesError,omitempty"`
	Selector       string         `json:"selector"`
	Changes        []jsonChange   `json:"changes"`
}

type jsonChange struct {
	Kind       pipeline.Kind   `json:"kind"`
	Key        string          `json:"key"`
	Version    int             `json:"version"`
	Object     json.RawMessage `json:"object,omitempty"`
	Deleted    bool            `json:"deleted,omitempty"`
	Overridden bool            `json:"overridden,omitempty"`
	Lifted     bool            `json:"lifted,omitempty"`
}

func jsonLines(w io.Writer) func(flagpipe.Update) error {
	before := &store.Snapshot{}
	return func(u flagpipe.Update) error {
		line := jsonUpdate{
			Time: time.Now().UTC(), State: u.Status.State, Ready: u.Status.Ready, Source: u.Status.Source,
			Fallback: u.Status.Fallback, RecoversAt: u.Status.RecoversAt.UTC(), Error: errorText(u.Status.LastError),
			OverridesError: errorText(u.Status.Overrides.LastError),
			Selector:       u.Snapshot.Selector().State, Changes: make([]jsonChange, len(u.Changes)),
		}
		for i, c := range u.Changes {
			_, overridden := u.Snapshot.Overrides().Get(c.Kind, c.Key)
			_, wasOverridden := before.Get(c.Kind, c.Key)
			line.Changes[i] = jsonChange{c.Kind, c.Key, c.Version, c.Object, c.Deleted, overridden, wasOverridden && !overridden}
		}
		before = u.Snapshot.Overrides()
		return writeJSON(w, line)
	}
}
