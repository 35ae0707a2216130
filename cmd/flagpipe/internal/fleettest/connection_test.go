package fleettest

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems/ldstoretypes"
)

// A connection is the database as one pod sees it, with the dates by that pod's clock.
type connection struct {
	*database
	clock *clock
}

func (c connection) Build(subsystems.ClientContext) (subsystems.PersistentDataStore, error) {
	return c, nil
}

func (c connection) Init(all []ldstoretypes.SerializedCollection) error {
	all = slices.Clone(all)
	for i := range all {
		all[i].Items = shiftMarks(all[i].Items, c.clock.get())
	}
	return c.database.Init(all)
}

func (c connection) Upsert(kind ldstoretypes.DataKind, key string, item storedItem) (bool, error) {
	return c.database.Upsert(kind, key, shiftMark(key, item, c.clock.get()))
}

func (c connection) Get(kind ldstoretypes.DataKind, key string) (storedItem, error) {
	item, err := c.database.Get(kind, key)
	return shiftMark(key, item, -c.clock.get()), err
}

func (c connection) GetAll(kind ldstoretypes.DataKind) ([]ldstoretypes.KeyedSerializedItemDescriptor, error) {
	all, err := c.database.GetAll(kind)
	return shiftMarks(all, -c.clock.get()), err
}

func shiftMarks(items []ldstoretypes.KeyedSerializedItemDescriptor, d time.Duration) []ldstoretypes.KeyedSerializedItemDescriptor {
	items = slices.Clone(items)
	for i, item := range items {
		items[i].Item = shiftMark(item.Key, item.Item, d)
	}
	return items
}

var (
	versionMember = regexp.MustCompile(`"version":\d+`)
	datedMarks    = []string{"$flagpipe-confirmed", "$flagpipe-lowered", "$flagpipe-traced", "$flagpipe-revised"}
)

// shiftMark makes the date of a mark later by d. Its version is that date in seconds.
func shiftMark(key string, item storedItem, d time.Duration) storedItem {
	if slices.Contains(datedMarks, key) && item.Version > 0 {
		item.Version += int(d.Seconds())
		item.SerializedItem = versionMember.ReplaceAll(item.SerializedItem, fmt.Appendf(nil, `"version":%d`, item.Version))
	}
	return item
}
