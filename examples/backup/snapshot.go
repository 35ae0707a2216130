package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport/file"
)

// save writes the server's data as a flag file, which has its time of confirmation inside.
// Call it now and then from one job. The folder might be a mounted bucket.
func save(flags *flagpipe.Composite, path string) error {
	data, status := flags.Current()
	if status.State != flagpipe.Valid {
		return fmt.Errorf("not saved: the pipeline is %s", status.State)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // already gone after a rename
	_, err = file.Write(temp, data.WithoutOverrides(), file.WriteOptions{Verbatim: true})
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// addBackup has the loop read that file in an outage, and take it if it is newer than the data held.
func addBackup(cfg *flagpipe.Config, path string) error {
	backup, err := file.New(file.Config{Name: "backup", Paths: []string{path}})
	cfg.Backups = []pipeline.Source{backup}
	return err
}
