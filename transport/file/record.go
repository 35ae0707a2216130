package file

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/flagpipe/flagpipe/internal/label"
	"github.com/flagpipe/flagpipe/internal/schema"
	"github.com/flagpipe/flagpipe/pipeline"
)

const recordName = "x-flagpipe"

var errAltered = errors.New(`the content does not match the checksum in "` + recordName + `", so it is damaged or edited: after an edit, remove that member`)

// A record says what a document that [Write] made is a copy of.
type record struct {
	Environment string    `json:"environment,omitzero"`
	ConfirmedAt time.Time `json:"confirmedAt,omitzero"`
	// Rest is the other fields of the Provenance, as text. The two above stand apart for people to read.
	Rest            string `json:"provenance,omitzero"`
	Selector        string `json:"selector,omitzero"`
	SelectorVersion int    `json:"selectorVersion,omitzero"`
	// Overrides are marked here, so that the sections have just what any SDK should serve.
	Overrides []override `json:"overrides,omitzero"`
	Checksum  string     `json:"checksum,omitzero"`
}

type override struct {
	Kind pipeline.Kind `json:"kind"`
	Key  string        `json:"key"`
	// Server is the item beneath, if there is one.
	Server jsontext.Value `json:"server,omitzero"`
}

func (r *record) setProvenance(p pipeline.Provenance) {
	r.Environment, r.ConfirmedAt = p.Environment, p.ConfirmedAt.UTC()
	p.Environment, p.ConfirmedAt = "", time.Time{}
	rest, _ := p.MarshalText() // it never fails
	r.Rest = string(rest)
}

func (r *record) provenance() (p pipeline.Provenance, err error) {
	err = p.UnmarshalText([]byte(r.Rest))
	p.Environment = r.Environment
	if !r.ConfirmedAt.IsZero() {
		p.Trust, p.ConfirmedAt = pipeline.Copied, r.ConfirmedAt
	}
	return p, err
}

// checksum covers the record and the sections. Spaces, escapes and the order of names
// do not count, so a tool may reformat the document.
func checksum(top map[string]jsontext.Value) (string, error) {
	var members map[string]jsontext.Value // with any that a later release adds
	if err := json.Unmarshal(top[recordName], &members, lenient); err != nil {
		return "", err
	}
	delete(members, "checksum")
	rest, err := json.Marshal(members, lenient)
	if err != nil {
		return "", err
	}
	top = maps.Clone(top)
	maps.DeleteFunc(top, func(name string, _ jsontext.Value) bool { return schema.IsAside(name) })
	top[recordName] = rest

	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(top)) {
		named, err := jsontext.AppendFormat([]byte(name), top[name], lenient, jsontext.ReorderRawObjects(true))
		if err != nil {
			return "", err
		}
		hash.Write(named)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// intactRecord returns the document's record, unless anything has changed since it was written.
func intactRecord(top map[string]jsontext.Value) (r record, _ error) {
	sum, err := checksum(top)
	if err != nil || json.Unmarshal(top[recordName], &r, lenient) != nil || r.Checksum != sum {
		return r, errAltered
	}
	return r, nil
}

// datedCopy returns the document as the copy that was written, with no field filled in.
// It returns nil if the document has no date.
func (d *document) datedCopy() (*pipeline.ChangeSet, error) {
	if d.top[recordName] == nil {
		return nil, nil
	}
	r, err := d.record()
	if err != nil {
		return nil, err
	}
	p, err := r.provenance()
	if err != nil || p.Trust != pipeline.Copied {
		return nil, err
	}

	beneath := map[pipeline.ItemID]jsontext.Value{}
	for _, o := range r.Overrides {
		beneath[pipeline.ItemID{Kind: o.Kind, Key: o.Key}] = o.Server
	}
	set := &pipeline.ChangeSet{Intent: pipeline.Full, Provenance: p, Selector: pipeline.Selector{State: r.Selector, Version: r.SelectorVersion}}
	for _, section := range []string{flags, segments} {
		var members map[string]jsontext.Value
		if err := json.Unmarshal(d.top[section], &members, lenient); err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(members)) {
			c := pipeline.Put(entry{section, key}.id().Kind, key, 0, []byte(members[key]))
			c.Version = label.Version(c.Item)
			if server, overridden := beneath[c.ID()]; overridden {
				c.Item = label.Marked(c.Item, server, label.FirstRaised)
			}
			set.Changes = append(set.Changes, c)
		}
	}
	return set, nil
}
