package main

import (
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// overridesIn returns the source for --overrides.
func overridesIn(path string) (pipeline.Source, error) {
	return file.New(file.Config{Name: "overrides", Paths: []string{path}, Optional: true})
}
