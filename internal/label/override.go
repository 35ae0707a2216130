package label

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/flagpipe/flagpipe/pipeline"
)

// An override travels as the item that SDKs should evaluate, at a raised version, with one
// more member that they ignore. That member has what a flagpipe needs to take it apart:
//
//	"$flagpipe": {"version": 1, "server": {…}}
//
// "version" is the override's own. "server" is the item beneath it, or null if there is
// none. Without "server", the item is the server's own, and only its version is raised.
const mark = `"$flagpipe"`

// Marked returns an override as it travels. beneath is nil if the server has no such item.
// What is not a JSON object cannot be marked, and is returned as it is.
func Marked(override pipeline.Item, beneath []byte, version int) pipeline.Item {
	if beneath == nil {
		beneath = []byte("null")
	}
	return raise(override, version, slices.Concat([]byte(`,"server":`), beneath))
}

// Raised returns one of the server's items at a raised version, so that SDKs take it in an override's place.
func Raised(item pipeline.Item, version int) pipeline.Item { return raise(item, version, nil) }

func raise(item pipeline.Item, version int, server []byte) pipeline.Item {
	object := bytes.TrimSpace(item.Object)
	if !bytes.HasSuffix(object, []byte("}")) {
		return item
	}
	own := strconv.Itoa(Version(item))
	object = withVersion(object, version)
	item.Version, item.Object = version, slices.Concat(object[:len(object)-1], []byte(`,`+mark+`:{"version":`+own), server, []byte("}}"))
	return item
}

// WithVersion returns item at another version, also inside its object.
func WithVersion(item pipeline.Item, version int) pipeline.Item {
	item.Version, item.Object = version, withVersion(item.Object, version)
	return item
}

func withVersion(object []byte, version int) []byte {
	number := []byte(strconv.Itoa(version))
	if _, from, to := find(object, `"version"`); to > 0 {
		return slices.Concat(object[:from], number, object[to:])
	}
	if rest := bytes.TrimSpace(object[1:]); rest[0] != '}' {
		number = append(number, ',')
	}
	return slices.Concat([]byte(`{"version":`), number, object[1:])
}

// Unmark undoes [Marked] and [Raised]. It returns the change to the server's data, and the
// override that lies over that, whose Object is nil if there is none.
func Unmark(c pipeline.Change) (server pipeline.Change, override pipeline.Item) {
	if c.Version < FirstRaised {
		return c, override
	}
	name, from, to := find(c.Object, mark)
	extra, comma := c.Object[from:to], bytes.LastIndexByte(c.Object[:name], ',')
	version, err := strconv.Atoi(string(member(extra, `"version"`)))
	if err != nil || comma < 0 {
		return c, override
	}
	c.Version, c.Object = version, withVersion(slices.Concat(c.Object[:comma], c.Object[to:]), version)
	switch beneath := member(extra, `"server"`); string(beneath) {
	case "":
		return c, override
	case "null":
		return pipeline.Delete(c.Kind, c.Key, 0), c.Item
	default:
		server = pipeline.Put(c.Kind, c.Key, 0, bytes.Clone(beneath))
		server.Version = Version(server.Item)
		return server, c.Item
	}
}
