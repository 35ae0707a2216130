package statuspage

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/internal/overlay"
	"github.com/flagpipe/flagpipe/monitor"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport"
)

// These bound a report, whatever a server sends.
const (
	maxListed = 100
	maxText   = 1000 // characters
)

// metricDigits is how much of a digest package otelmetrics reports.
const metricDigits = 12

// A report is the status as JSON. Its fields keep their names and meanings in every release.
type report struct {
	Item *item `json:"item,omitempty"`
	// Only flagpipe serve has these two.
	Environment string `json:"environment,omitempty"`
	*Relay

	State                  flagpipe.State `json:"state"`
	Since                  time.Time      `json:"since"`
	Ready                  bool           `json:"ready"`
	Source                 string         `json:"source"`
	Fallback               bool           `json:"fallback"`
	RecoversAt             time.Time      `json:"recoversAt,omitzero"`
	ConfirmedAt            time.Time      `json:"confirmedAt,omitzero"`
	AgeSeconds             *float64       `json:"ageSeconds,omitempty"`
	Items                  int            `json:"items"`
	Error                  string         `json:"error,omitempty"`
	KeyError               string         `json:"keyError,omitempty"`
	CacheError             string         `json:"cacheError,omitempty"`
	StoreError             string         `json:"storeError,omitempty"`
	EnvironmentID          string         `json:"environmentId,omitempty"`
	Selector               string         `json:"selector"`
	Digest                 string         `json:"digest"`
	DigestWithoutOverrides string         `json:"digestWithoutOverrides,omitempty"`
	Overrides              overrides      `json:"overrides"`
	Unparsable             itemList       `json:"unparsable"`
	Sources                []source       `json:"sources"`
	Counts                 counts         `json:"counts"`
	History                []event        `json:"history"`

	keyRefused bool // by the server, which is no outage
}

type source struct {
	Name     string           `json:"name"`
	Role     monitor.Role     `json:"role"`
	Standing monitor.Standing `json:"standing"`
	Error    string           `json:"error,omitempty"`
}

type counts struct {
	ChangeSets int64 `json:"changeSets"`
	Errors     int64 `json:"errors"`
	Failovers  int64 `json:"failovers"`
	Fallbacks  int64 `json:"fallbacks"`
	Recoveries int64 `json:"recoveries"`
	Rejections int64 `json:"rejections"`
	PassedOver int64 `json:"passedOver"`
}

type overrides struct {
	itemList
	// Digest is the value of the metric flagpipe_override_digest.
	Digest  int64     `json:"digest,omitempty"`
	Waiting *itemList `json:"waiting,omitempty"`
	// Added are those whose key the server does not have, which may be a typo.
	Added      *itemList `json:"added,omitempty"`
	Loaded     bool      `json:"loaded"`
	Missing    bool      `json:"missing,omitempty"`
	Incomplete bool      `json:"incomplete,omitempty"`
	Error      string    `json:"error,omitempty"`
	// Refused means that Error names single entries, and that the others apply.
	Refused bool `json:"refused,omitempty"`
}

type itemList struct {
	Count int        `json:"count"`
	Items []itemName `json:"items"`
}

func (l itemList) Unlisted() int { return l.Count - len(l.Items) }

type itemName struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
}

type event struct {
	Time   time.Time         `json:"time"`
	Kind   monitor.EventKind `json:"kind"`
	Source string            `json:"source,omitempty"`
	From   string            `json:"from,omitempty"`
	Until  time.Time         `json:"until,omitzero"`
	Error  string            `json:"error,omitempty"`
	// Count is how many items changed, and Changes lists the first few.
	Count   int      `json:"count,omitempty"`
	Changes []change `json:"changes,omitempty"`
	Text    string   `json:"text"`
}

type change struct {
	itemName
	Version int  `json:"version"`
	Deleted bool `json:"deleted,omitempty"`
}

func (e Environment) report(query url.Values) report {
	data, s := e.Composite.Current()
	unparsable := e.Composite.Unparsable()
	r := report{
		Environment: e.Name, KeyError: textOf(s.KeyError), CacheError: textOf(s.CacheError), StoreError: textOf(s.StoreError),
		State: s.State, Since: s.Since.UTC(), Ready: s.Ready, Source: s.Source,
		Fallback: s.Fallback, RecoversAt: s.RecoversAt.UTC(), ConfirmedAt: s.ConfirmedAt.UTC(),
		Items: data.Len(), Error: textOf(s.LastError), EnvironmentID: short(s.EnvironmentID), Counts: counts(s.Counts),
		Selector: short(data.WithoutOverrides().Selector().State), Digest: data.Digest(),
		Overrides: overridesOf(s.Overrides, data), Item: itemAskedFor(query, data, s.Overrides.Waiting, unparsable),
		Unparsable: listOf(unparsable), History: []event{}, keyRefused: KeyRefused(s),
	}
	if e.Relay != nil {
		r.Relay = new(e.Relay())
		r.KeyFileError, r.BigSegments = short(r.KeyFileError), r.BigSegments[:min(len(r.BigSegments), maxListed)]
	}
	if !s.ConfirmedAt.IsZero() {
		r.AgeSeconds = new(time.Since(s.ConfirmedAt).Round(time.Millisecond).Seconds())
	}
	if data.Overrides().Len() > 0 {
		r.DigestWithoutOverrides = data.WithoutOverrides().Digest()
	}
	for _, each := range s.Sources {
		r.Sources = append(r.Sources, source{each.Name, each.Role, each.Standing, textOf(each.LastError)})
	}
	for _, each := range e.Composite.History() {
		r.History = append(r.History, eventOf(each))
	}
	if data.Provenance().Trust == 0 {
		r.Items = 0 // overrides alone are no data
	}
	return r
}

// KeyRefused reports whether the server's last answer was to refuse the SDK key.
func KeyRefused(s flagpipe.Status) bool {
	answer, answered := errors.AsType[*transport.StatusError](s.LastError)
	return answered && (answer.Code == http.StatusUnauthorized || answer.Code == http.StatusForbidden)
}

func overridesOf(s flagpipe.OverrideStatus, data *store.Snapshot) overrides {
	o := overrides{
		itemList: listOf(s.Items), Loaded: s.Loaded, Missing: s.Missing, Incomplete: s.Incomplete,
		Error: textOf(s.LastError), Refused: overlay.IsRefusal(s.LastError),
	}
	if len(s.Waiting) > 0 {
		o.Waiting = new(listOf(s.Waiting))
	}
	if len(s.Items) == 0 {
		return o
	}
	if added := overlay.Added(data); len(added) > 0 {
		o.Added = new(listOf(added))
	}
	o.Digest, _ = strconv.ParseInt(data.Overrides().Digest()[:metricDigits], 16, 64)
	return o
}

func listOf(ids []pipeline.ItemID) itemList {
	list := itemList{Count: len(ids), Items: []itemName{}}
	for _, id := range ids[:min(len(ids), maxListed)] {
		list.Items = append(list.Items, idOf(id))
	}
	return list
}

func idOf(id pipeline.ItemID) itemName { return itemName{short(string(id.Kind)), short(id.Key)} }

func eventOf(e monitor.Event) event {
	e.Time, e.Until = e.Time.UTC(), e.Until.UTC()
	converted := event{
		Time: e.Time, Kind: e.Kind, Source: e.Source, From: e.From, Until: e.Until,
		Error: textOf(e.Err), Count: e.Count, Text: short(e.String()),
	}
	for _, c := range e.Changes {
		converted.Changes = append(converted.Changes, change{idOf(c.ID()), c.Version, c.Deleted})
	}
	return converted
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return short(err.Error())
}

func short(text string) string {
	if cut := fmt.Sprintf("%.*s", maxText, text); len(cut) < len(text) {
		return cut + "…"
	}
	return text
}
