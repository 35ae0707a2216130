package pipelinetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe/pipeline"
)

// maxListed limits the differences in one error.
const maxListed = 6

// held is the data that a source's change sets add up to.
type held struct {
	kinds      []pipeline.Kind // the others are ignored
	items      map[pipeline.ItemID]pipeline.Item
	selector   pipeline.Selector
	handedOver []handover
}

func (h *held) apply(set *pipeline.ChangeSet) error {
	asSent := *set
	asSent.Changes = slices.Clone(set.Changes)
	for i := range asSent.Changes {
		asSent.Changes[i].Object = bytes.Clone(set.Changes[i].Object)
	}
	h.handedOver = append(h.handedOver, handover{set, asSent})

	switch set.Intent {
	case pipeline.None:
		return nil
	case pipeline.Full:
		clear(h.items)
	case pipeline.Partial:
	default:
		return errors.New("a change set has no valid intent")
	}
	h.selector = set.Selector
	for _, c := range asSent.Changes {
		switch {
		case c.Kind == "" || !c.Deleted && !json.Valid(c.Object):
			return fmt.Errorf("the change to %q lacks a kind, or its object is not JSON", c.Key)
		case !slices.Contains(h.kinds, c.Kind):
		case c.Deleted:
			delete(h.items, c.ID())
		default:
			h.items[c.ID()] = c.Item
		}
	}
	return nil
}

// differences describes how the data differs from what has been published.
func (h *held) differences(published map[pipeline.ItemID]pipeline.Item) string {
	var found []string
	for id, want := range published {
		if got, there := h.items[id]; !there {
			found = append(found, fmt.Sprintf("the %s %q is missing", id.Kind, id.Key))
		} else if !sameItem(got, want) {
			found = append(found, fmt.Sprintf("the %s %q has another version or JSON", id.Kind, id.Key))
		}
	}
	for id := range h.items {
		if _, wanted := published[id]; !wanted {
			found = append(found, fmt.Sprintf("the %s %q should not be there", id.Kind, id.Key))
		}
	}
	slices.Sort(found)
	if len(found) > maxListed {
		found = append(found[:maxListed], fmt.Sprintf("and %d more", len(found)-maxListed))
	}
	return strings.Join(found, ", ")
}

type handover struct {
	sent   *pipeline.ChangeSet
	asSent pipeline.ChangeSet // a deep copy
}

func (h handover) intact() bool { return reflect.DeepEqual(*h.sent, h.asSent) }

func sameItem(a, b pipeline.Item) bool {
	return a.Version == b.Version && (bytes.Equal(a.Object, b.Object) || reflect.DeepEqual(decoded(a.Object), decoded(b.Object)))
}

// decoded keeps every digit of a number.
func decoded(object []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // apply has checked it
	return value
}

func (h *held) hasOnlyFlags() bool {
	for id := range h.items {
		if id.Kind != pipeline.KindFlag {
			return false
		}
	}
	return len(h.items) > 0
}
