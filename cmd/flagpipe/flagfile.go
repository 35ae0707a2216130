package main

import (
	"bytes"
	"encoding/json"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
)

// An object is a flag or a segment, decoded so that encoding sorts its names too.
// Then the output does not depend on the order that a server or protocol chose.
type object = map[string]any

// A flagFile is the data in the form that the file sources read.
type flagFile struct {
	Flags    map[string]object `json:"flags"`
	Segments map[string]object `json:"segments"`
}

// flagFileOf also counts the items that the form cannot hold.
func flagFileOf(data *store.Snapshot) (f flagFile, leftOut int) {
	f = flagFile{Flags: map[string]object{}, Segments: map[string]object{}}
	sections := map[pipeline.Kind]map[string]object{pipeline.KindFlag: f.Flags, pipeline.KindSegment: f.Segments}
	for item := range data.All() {
		var decoded object
		decoder := json.NewDecoder(bytes.NewReader(item.Object))
		decoder.UseNumber() // keeps every digit
		if section, known := sections[item.Kind]; known && decoder.Decode(&decoded) == nil {
			section[item.Key] = decoded
		} else {
			leftOut++
		}
	}
	return f, leftOut
}
