package pipeline

import (
	"cmp"
	"encoding/json"
	"strconv"
)

// A Kind is a namespace of keys. Kinds other than those named here are stored
// like any other.
type Kind string

// The kinds that LaunchDarkly's SDKs evaluate.
const (
	KindFlag    Kind = "flag"
	KindSegment Kind = "segment"
)

// An Item is one flag, segment or other object.
type Item struct {
	Kind    Kind
	Key     string
	Version int
	// Object is valid JSON, which the source has checked. Its bytes are shared
	// with every reader, and must not be changed.
	Object json.RawMessage
}

// An ItemID names an item. It can be a map's key.
type ItemID struct {
	Kind Kind
	Key  string
}

// Compare orders IDs by kind, and then by key.
func (id ItemID) Compare(other ItemID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Key, other.Key))
}

// ID returns the item's kind and key.
func (i Item) ID() ItemID { return ItemID{i.Kind, i.Key} }

// A Change puts an item or, if Deleted, removes it.
type Change struct {
	Item
	Deleted bool
}

// Put returns the change that adds or replaces an item.
func Put(kind Kind, key string, version int, object json.RawMessage) Change {
	return Change{Item: Item{Kind: kind, Key: key, Version: version, Object: object}}
}

// Delete returns the change that removes an item.
func Delete(kind Kind, key string, version int) Change {
	return Change{Item: Item{Kind: kind, Key: key, Version: version}, Deleted: true}
}

// An Intent says how a change set relates to the data already held. The zero
// Intent is invalid.
type Intent int

// A Partial or a None needs a basis: the request carried a selector, or the
// attempt has already delivered a Full.
const (
	// Full replaces everything.
	Full Intent = iota + 1
	// Partial is applied in order, whatever the items' versions.
	Partial
	// None confirms that the data held is current.
	None
)

// String returns "full", "partial" or "none".
func (i Intent) String() string {
	switch i {
	case Full:
		return "full"
	case Partial:
		return "partial"
	case None:
		return "none"
	default:
		return "Intent(" + strconv.Itoa(int(i)) + ")"
	}
}

// A Selector names a state of the data, so that a source can resume from it.
// Only the source that issued it knows what it means. An empty State means
// that there is none.
type Selector struct {
	State   string
	Version int
}

// A ChangeSet is applied whole or not at all.
type ChangeSet struct {
	Intent  Intent
	Changes []Change
	// Selector names the data once the changes are applied. A None's is ignored.
	Selector Selector
	// Provenance is the record of the data once the changes are applied. A source that
	// passes on a copy gives that copy's. With no date and no Trust in it, a
	// synchronizer's data is the server's own word, and a backup's is [Unconfirmed].
	Provenance Provenance
}
