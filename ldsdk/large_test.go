package ldsdk_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

// A pausingLog stops whoever logs an unparsable item, until it is sent a value. That
// holds the goroutine that parses changes at a known point.
type pausingLog struct {
	slog.Handler
	resume chan struct{}
}

func (l pausingLog) Enabled(context.Context, slog.Level) bool { return true }

func (l pausingLog) Handle(_ context.Context, r slog.Record) error {
	if strings.Contains(r.Message, "cannot parse") {
		<-l.resume
	}
	return nil
}

func largeFlag(key string, value int) pipeline.Change {
	return pipeline.Put(pipeline.KindFlag, key, value, fmt.Appendf(nil,
		`{"key":%q,"version":%d,"variations":[%[2]d],"offVariation":0,"salt":%q}`, key, value, strings.Repeat("s", 1<<20)))
}

func TestEvaluationsDoNotWaitForALargeItemToBeParsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, source := pausingLog{slog.DiscardHandler, make(chan struct{})}, serving(largeFlag("large", 1), largeFlag("unread", 1), flag("small", 1, 1))
		c := ready(t, ldsdk.Custom(flagpipe.Options{Logger: slog.New(log)}, func(flagpipe.Options) (flagpipe.Config, error) {
			return flagpipe.Config{Synchronizers: []pipeline.Source{source}}, nil
		}))
		send := func(changes ...pipeline.Change) {
			time.Sleep(time.Minute)
			source.Add(sending(pipeline.Partial, changes...))
		}
		values := func() []int { return c.settled().values("large", "small") }
		assert.Equal(t, []int{1, 1}, values())

		send(unparsable("pause-1"), largeFlag("unread", 2), flag("small", 2, 2))
		assert.Equal(t, []int{1, 2}, values(), "other changes are evaluated at once")
		send(unparsable("pause-2"), largeFlag("large", 3), flag("small", 3, 3))
		assert.Equal(t, []int{1, 2}, values(), "changes that came together wait together")
		log.resume <- struct{}{}
		assert.Equal(t, []int{1, 2}, values())

		send(unparsable("pause-3"), largeFlag("large", 4), flag("small", 4, 4))
		assert.Equal(t, []int{1, 2}, values())
		log.resume <- struct{}{}
		assert.Equal(t, []int{3, 3}, values(), "a later edit does not hold this one back")
		log.resume <- struct{}{}
		assert.Equal(t, []int{4, 4}, values())
	})
}
