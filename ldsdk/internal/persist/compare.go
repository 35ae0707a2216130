package persist

import (
	"cmp"

	"github.com/flagpipe/flagpipe/ldsdk/internal/model"
)

// An Order says how data compares with what the store holds.
type Order int

// The orders.
const (
	// Older is also for data that may be older.
	Older Order = iota
	Same
	Newer
)

// DatedBy reports whether all that the store holds was confirmed by the time that data was.
// A store without a date counts as confirmed when it was opened.
func (s *Store) DatedBy(data Data) (bool, error) {
	mark, err := s.reader.get(dateID)
	return err == nil && !cmp.Or(unlessFuture(dateOf(mark)), s.openedAt).After(data.ConfirmedAt), err
}

// Compare reads the whole store, and goes by versions. A flag that was deleted and made
// again may have its old version, so equal versions must have equal contents too.
func (s *Store) Compare(data Data) (Order, error) {
	stored, err := s.reader.getAll()
	if err != nil {
		return Older, err
	}
	for item := range data.LastGood.All() {
		stored[item.ID()] = stored.get(item.ID())
	}
	order := Same
	for id, item := range stored {
		if !model.Known(id.Kind) {
			continue
		}
		switch own, parses := parse(data.LastGood, id); {
		case !parses, versionOf(own) == versionOf(item) && (own.Item == nil || sameContent(id.Kind, own, item)):
		case own.Version > item.Version:
			order = Newer
		default:
			return Older, nil
		}
	}
	return order, nil
}
