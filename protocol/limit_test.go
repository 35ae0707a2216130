package protocol_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
)

const (
	maxBytes   = 128_000
	maxEntries = 1000
	tooMany    = "too many entries for the limit of 128000 bytes (MaxBytes)"
)

func bodyOf(entries int, object string) string {
	members := make([]string, entries)
	for i := range members {
		members[i] = fmt.Sprintf(`"%d":%s`, i, object)
	}
	return `{"flags":{` + strings.Join(members, ",") + "}}"
}

func TestAnFDv1EntryCountsAs128Bytes(t *testing.T) {
	for _, object := range []string{"{}", "null", `{"deleted":true}`} {
		d := protocol.FDv1Decoder{MaxBytes: maxBytes}
		fits, over := bodyOf(maxEntries, object), bodyOf(maxEntries+1, object)
		for range 2 { // each transfer has the whole limit
			_, err := d.DecodePoll(strings.NewReader(fits))
			require.NoError(t, err)
			_, err = feed(&d, `put {"data":`+fits+"}")
			require.NoError(t, err)
		}

		_, pollErr := d.DecodePoll(strings.NewReader(over))
		_, putErr := feed(&d, `put {"data":`+over+"}")
		for _, err := range []error{pollErr, putErr} {
			require.ErrorIs(t, err, pipeline.ErrInvalidData)
			require.ErrorContains(t, err, tooMany)
		}

		_, err := protocol.DecodeFDv1Poll(strings.NewReader(over))
		require.NoError(t, err, "with no limit")
	}
}

func TestABodyOfLargerEntriesMayFillTheLimit(t *testing.T) {
	body := bodyOf(5000, `{"x":"`+strings.Repeat("x", 120)+`"}`)
	outcome, err := (&protocol.FDv1Decoder{MaxBytes: int64(len(body))}).DecodePoll(strings.NewReader(body))
	require.NoError(t, err)
	require.Len(t, outcome.Data.Changes, 5000)
	for i, c := range outcome.Data.Changes {
		require.Equal(t, fmt.Sprint(i), c.Key)
	}
}

func TestAFewTinyEntriesFitAVerySmallLimit(t *testing.T) {
	body := bodyOf(500, "{}")
	_, err := (&protocol.FDv1Decoder{MaxBytes: int64(len(body))}).DecodePoll(strings.NewReader(body))
	require.NoError(t, err)
}

func TestAnFDv1StreamRemembersKeysUpToTheLimit(t *testing.T) {
	for prefix, fit := range map[string]int{"/flags/": maxEntries - 2, "/flags/" + strings.Repeat("x", 10_000): 12} {
		d := protocol.FDv1Decoder{MaxBytes: maxBytes}
		_, err := feed(&d, fdv1Put)
		require.NoError(t, err)
		for version := range 3 { // a key that is known costs nothing more
			for i := range fit {
				_, err := feed(&d, deletion(fmt.Sprint(prefix, i), version))
				require.NoError(t, err)
			}
		}
		_, err = feed(&d, deletion(prefix+"one-more", 1))
		require.ErrorContains(t, err, tooMany)
	}
}

func TestAHugeTextIsNeitherQuotedNorRepaired(t *testing.T) {
	_, err := protocol.DecodeFDv1Poll(strings.NewReader(`{"flags":{"` + strings.Repeat("x", 70_000) + `":7}}`))
	require.EqualError(t, err, "invalid flag data: the flag (a text of 70000 bytes) is not an object")

	_, err = protocol.DecodeFDv1Poll(strings.NewReader(`{"flags":{"` + strings.Repeat("\xff", 70_000) + `":{}}}`))
	require.ErrorContains(t, err, "past the limit of 65536 bytes")

	key := strings.Repeat("é", 70_000)
	outcome, err := protocol.DecodeFDv1Poll(strings.NewReader(`{"flags":{"` + key + `":{}}}`))
	require.NoError(t, err)
	assert.Equal(t, key, outcome.Data.Changes[0].Key)
}
