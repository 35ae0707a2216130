package ldsdk_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/pipeline/pipelinetest"
)

// A laggard is a pod that is somewhere in the server's history.
type laggard struct {
	source *pipelinetest.Script
	at     int
}

// fullOf has flags at these versions.
func fullOf(versions map[string]int) pipelinetest.Step {
	var flags []pipeline.Change
	for key, version := range versions {
		flags = append(flags, flag(key, version, version))
	}
	return sending(pipeline.Full, flags...)
}

// Pods lag, skip states and lose their source, while versions rise and fall and the
// store slows, dies and is emptied. Once all is well, it holds the server's data.
func TestASharedStoreEndsUpWithTheServersData(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, f form) {
				random, db := rand.New(rand.NewPCG(seed, 0)), newDatabase()
				history := []map[string]int{{"0": 5, "1": 5, "2": 5, "3": 5}}
				var pods []*laggard
				for range 3 {
					pods = append(pods, &laggard{source: pipelinetest.NewScript("source", fullOf(history[0]))})
					f.ready(t, db.behind(scripted(pods[len(pods)-1].source, "")))
				}

				for range 100 {
					switch pod := pods[random.IntN(len(pods))]; random.IntN(12) {
					case 0, 1, 2, 3:
						history = append(history, changeOne(random, history[len(history)-1]))
					case 4, 5, 6, 7:
						pod.at += random.IntN(len(history) - pod.at)
						pod.source.Add(fullOf(history[pod.at]))
					case 8:
						pod.source.Add(fault)
					case 9, 10:
						db.set(faults{down: random.IntN(4) == 0, latency: time.Duration(random.IntN(3)) * time.Second})
					case 11:
						db.empty()
					}
					time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
				}

				db.set(faults{})
				last := history[len(history)-1]
				for _, pod := range pods {
					pod.source.Add(fullOf(last))
				}
				time.Sleep(2 * time.Minute)
				require.Equal(t, fmt.Sprint(last), db.contents())
				require.True(t, db.IsInitialized())
			})
		})
	}
}

func changeOne(random *rand.Rand, before map[string]int) map[string]int {
	after, key := maps.Clone(before), strconv.Itoa(random.IntN(6))
	switch random.IntN(5) {
	case 0:
		delete(after, key)
	case 1:
		after[key] = 1 + random.IntN(5)
	default:
		after[key]++
	}
	return after
}
