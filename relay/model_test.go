package relay_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
)

// A modelClient keeps data as the strictest SDK does. It takes a change only if
// the version rises, reads that inside the object, keeps tombstones until a full
// transfer, and files an FDv1 patch under the key inside it.
type modelClient struct {
	t             *testing.T
	items         map[pipeline.ItemID]modelItem
	selector      string
	lastEventID   string
	fullTransfers int

	unread  string // the start of an event
	full    bool   // the FDv2 transfer under way
	pending map[pipeline.ItemID]modelItem
}

type modelItem struct {
	Key     string
	Version *int   // nothing is above or below nil
	object  string // empty for a tombstone
}

func newModelClient(t *testing.T) *modelClient {
	return &modelClient{t: t, items: map[pipeline.ItemID]modelItem{}}
}

func (c *modelClient) data() map[pipeline.ItemID]string {
	data := map[pipeline.ItemID]string{}
	for id, item := range c.items {
		if item.object != "" {
			data[id] = item.object
		}
	}
	return data
}

func (c *modelClient) parse(object []byte) modelItem {
	item := modelItem{object: string(object)}
	require.NoError(c.t, json.Unmarshal(object, &item))
	return item
}

func (c *modelClient) upsert(id pipeline.ItemID, item modelItem) {
	if old, held := c.items[id]; !held || old.Version != nil && item.Version != nil && *old.Version < *item.Version {
		c.items[id] = item
	}
}

func (c *modelClient) read(text string) {
	var events []event
	events, c.unread = streamEvents(c.unread + text)
	for _, e := range events {
		c.take(e)
	}
}

func (c *modelClient) take(e event) {
	f := e.fields(c.t)
	id := pipeline.ItemID{Kind: pipeline.Kind(f.Kind), Key: f.Key}
	if section, key, isFDv1 := strings.Cut(strings.TrimPrefix(f.Path, "/"), "s/"); isFDv1 {
		id = pipeline.ItemID{Kind: pipeline.Kind(section), Key: key}
	}
	switch e.Name {
	case "put":
		c.takeAll(f.Data)
	case "patch":
		item := c.parse(f.Data)
		c.upsert(pipeline.ItemID{Kind: id.Kind, Key: item.Key}, item)
	case "delete":
		c.upsert(id, modelItem{Version: &f.Version})
	case "server-intent":
		c.full, c.pending = f.Payloads[0].IntentCode == "xfer-full", map[pipeline.ItemID]modelItem{}
	case "put-object":
		c.pending[id] = c.parse(f.Object)
	case "delete-object":
		c.pending[id] = modelItem{Version: &f.Version}
	case "payload-transferred":
		if c.full {
			clear(c.items)
			c.fullTransfers++
		}
		for id, item := range c.pending {
			c.upsert(id, item)
		}
		c.selector, c.lastEventID = f.State, e.id
	}
}

func (c *modelClient) takeAll(body []byte) {
	var sections map[string]map[string]json.RawMessage
	require.NoError(c.t, json.Unmarshal(body, &sections))
	clear(c.items)
	c.fullTransfers++
	for section, objects := range sections {
		for key, object := range objects {
			c.items[pipeline.ItemID{Kind: pipeline.Kind(strings.TrimSuffix(section, "s")), Key: key}] = c.parse(object)
		}
	}
}
