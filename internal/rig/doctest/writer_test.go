package doctest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

func writeCopies(ctx context.Context, flags *flagpipe.Composite, load func(context.Context) (pipeline.ChangeSet, error), save func(context.Context, []byte) error) {
	flags.Export(ctx, time.Minute, func(ctx context.Context, data *store.Snapshot) error {
		held, err := load(ctx)
		if err != nil {
			return err
		}
		if err := data.MayReplace(new(store.Snapshot).Apply(held)); err != nil {
			return err
		}
		var document bytes.Buffer
		if _, err := file.Write(&document, data, file.WriteOptions{Verbatim: true}); err != nil {
			return err
		}
		return save(ctx, document.Bytes())
	})
}

func TestTheGuideToWritingACopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var saved []byte
		var loadErr error
		load := func(ctx context.Context) (pipeline.ChangeSet, error) {
			if saved == nil || loadErr != nil {
				return pipeline.ChangeSet{}, loadErr
			}
			return file.Read(ctx, bytes.NewReader(saved), file.ReadOptions{})
		}
		save := func(ctx context.Context, document []byte) error {
			saved = document
			return ctx.Err()
		}
		runPod := func(value string, confirmedAt time.Time) {
			set := &pipeline.ChangeSet{Intent: pipeline.Full, Changes: []pipeline.Change{store.FlagValue("banner", []byte(value))}}
			source := pipelinetest.NewScript("peer", pipelinetest.Send(pipeline.Result{Data: set, ConfirmedAt: confirmedAt}))
			flags, err := flagpipe.New(flagpipe.Config{Synchronizers: []pipeline.Source{source}, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			var group errgroup.Group
			group.Go(func() error { return flags.Run(ctx) })
			writeCopies(ctx, flags, load, save)
			require.NoError(t, group.Wait())
		}
		began := time.Now()
		runPod(`"first"`, began)
		runPod(`"lagging"`, began.Add(-time.Hour))
		assert.Contains(t, string(saved), `"first"`)
		loadErr = errors.New("timeout")
		runPod(`"blind"`, time.Now())
		assert.Contains(t, string(saved), `"first"`)
		loadErr = nil
		runPod(`"newer"`, time.Now())
		assert.Contains(t, string(saved), `"newer"`)
	})
}
