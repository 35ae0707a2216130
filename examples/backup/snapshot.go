package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

const fileName = "snapshot.json"

// A snapshot has its time of confirmation inside. The file's own date would not do:
// a copy or an upload gives old flags a new one.
type snapshot struct {
	ConfirmedAt time.Time       `json:"confirmedAt"`
	Data        json.RawMessage `json:"data"`
}

// save writes the server's data to a folder, which might be a mounted bucket. Call it
// now and then from one job.
func save(flags *flagpipe.Composite, folder string) error {
	data, status := flags.Current() // in one call, so that the time belongs to the data
	if status.State != flagpipe.Valid {
		return fmt.Errorf("not saved: the pipeline is %s", status.State)
	}
	data = data.WithoutOverrides()
	body, err := protocol.EncodePoll(pipeline.ChangeSet{Intent: pipeline.Full, Changes: data.Diff(nil), Selector: data.Selector()})
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(folder, fileName+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // already gone after a rename
	encoder := json.NewEncoder(temp)
	encoder.SetEscapeHTML(false) // keeps the items' bytes, and so their digest
	if err := errors.Join(encoder.Encode(snapshot{status.ConfirmedAt, body}), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(folder, fileName))
}

// folderBackup reads what save wrote. The loop takes it only if it is newer than the data held.
func folderBackup(folder string) pipeline.Source {
	return pipeline.NewSource("folder", func(ctx context.Context, _ pipeline.Request, out chan<- pipeline.Result) error {
		content, err := os.ReadFile(filepath.Join(folder, fileName)) //nolint:gosec // reading the user's folder is the purpose
		if err != nil {
			return err
		}
		var saved snapshot
		if err := json.Unmarshal(content, &saved); err != nil {
			return fmt.Errorf("%s: %w", fileName, err)
		}
		outcome, err := protocol.DecodePoll(bytes.NewReader(saved.Data))
		if err != nil {
			return fmt.Errorf("%s: %w", fileName, err)
		}
		return pipeline.Send(ctx, out, pipeline.Result{Data: outcome.Data, ConfirmedAt: saved.ConfirmedAt})
	})
}
