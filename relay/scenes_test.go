package relay_test

import (
	"net/http"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/pipeline"
)

// Every official SDK goes through these, on each of its routes. Each starts with
// one relay, and an SDK that has a at version 5 and b at version 1.
var scenes = map[string]func(*fleet, *member){
	"a fallback and a recovery": func(f *fleet, m *member) {
		f.awaitSource(m, "stream")
		before, requests := m.Stats().FullTransfers, f.requests.Load()
		f.upstream.Override(flagtest.Override{Status: http.StatusInternalServerError, Header: flagtest.DirectiveHeader("1")}, flagtest.Stream, flagtest.Poll)
		f.upstream.Drop()
		f.await("the fallback", func() bool { return m.flags.Status().Counts.Fallbacks > 0 })
		f.set(6, "in the fallback")
		f.upstream.Restore()
		f.awaitSource(m, "stream")
		f.set(7, "after the recovery")

		if f.route != "/sdk/latest-all" {
			assert.Equal(f.t, before, m.Stats().FullTransfers)
		}
		if f.streams() {
			assert.Equal(f.t, requests, f.requests.Load(), "the SDK kept its stream")
		}
	},

	"versions": func(f *fleet, m *member) {
		f.set(6, "a rise")
		f.set(6, "no rise")
		f.set(2, "a restored environment")
		f.set(3, "a rise after that")
		f.remove(1)
		f.set(5, "above the tombstone")
		f.remove(6)
		f.set(6, "at the tombstone")
		f.remove(7)
		f.set(1, "below the tombstone")

		for _, version := range []int{0, 1, 99} {
			m.override(flag("a", version, "forced"), flag("extra", version, "forced"))
			f.expect("a", "forced")
			m.override()
			f.expect("a", "below the tombstone")
			f.expect("extra", "absent")
		}

		f.upstream.Apply(pipeline.Put(pipeline.KindFlag, "a", 2, []byte(`{"key":"a","variations":["no version inside"],"offVariation":0}`)))
		f.expect("a", "no version inside")
		f.set(3, "a version again")
		m.override(pipeline.Put(pipeline.KindFlag, "a", 4, []byte("{\r\n\"version\": 4,\n\n\"variations\": [\"no key inside\"], \"offVariation\": 0}")))
		f.expect("a", "no key inside")
	},

	"a flag that cannot be parsed": func(f *fleet, m *member) {
		f.upstream.Apply(unparsable("a", 6), flag("b", 2, "beside it"))
		f.expect("b", "beside it")
		assert.Equal(f.t, "first", f.sdk("a"))
		assert.Equal(f.t, "first", f.startSDK(f.url, f.client)("a"))

		f.moveTo(f.startMember(), m.kill)
		assert.Equal(f.t, "beside it", f.startSDK(f.url, f.client)("b"))
		f.set(5, "mended")
	},

	"a tombstone from another replica": func(f *fleet, m *member) {
		f.remove(6)
		f.moveTo(f.startMember(), m.kill)
		f.set(1, "back")
	},

	"an override that the next replica lacks": func(f *fleet, m *member) {
		m.override(flag("a", 99, "forced"))
		f.expect("a", "forced")
		f.moveTo(f.startMember(), m.kill)
		f.expect("a", "first")
	},

	"an override in an outage": func(f *fleet, m *member) {
		f.beginOutage(m)
		f.upstream.Apply(flag("a", 6, "set in the outage"))
		m.override(flag("a", 1, "forced"))
		f.expect("a", "forced")
		assert.Equal(f.t, "forced", f.startSDK(f.url, f.client)("a"))
		m.override()
		f.expect("a", "first")
		f.upstream.Restore()
		f.expect("a", "set in the outage")
	},

	"a restart from the cache in an outage": func(f *fleet, m *member) {
		f.set(6, "cached")
		f.beginOutage(m)
		m.kill()
		restarted := f.startMember()
		f.moveTo(restarted, func() {})
		assert.Equal(f.t, "cached", f.startSDK(f.url, f.client)("a"))
		restarted.override(flag("b", 1, "forced"))
		f.expect("b", "forced")
		assert.Equal(f.t, "cached", f.sdk("a"))
		assert.NotEqual(f.t, flagpipe.Valid, restarted.flags.Status().State)

		f.upstream.Restore()
		f.set(7, "after the outage")
	},

	"a restart from an old cache": func(f *fleet, m *member) {
		if !f.fdv2() {
			f.t.Skip("FDv1 has no selector to guard with")
		}
		m.kill()
		oldCache := f.cachePath
		f.cachePath = ""
		newer := f.startMember()
		f.moveTo(newer, func() {})
		f.set(6, "newer than the cache")

		f.beginOutage(newer)
		f.cachePath = oldCache
		stale := f.startMember()
		f.behind.Store(stale)
		newer.kill()
		f.await("a refusal", func() bool { return stale.Stats().Refusals.UnknownSelector > 0 })
		assert.Equal(f.t, "newer than the cache", f.sdk("a"))

		f.upstream.Restore()
		f.set(7, "after the outage")
	},

	"killing one of two replicas": func(f *fleet, m *member) {
		f.set(5, "only a full transfer leads here")
		second, third := f.startMember(), f.startMember()
		f.awaitSource(second, "stream")
		f.moveTo(second, m.kill)
		f.set(6, "from the second")
		awaitInThird := func(value string) {
			f.await(value, func() bool { return strings.Contains(third.get("/sdk/flags/a").Body.String(), value) })
		}
		awaitInThird("from the second")

		second.kill()
		f.upstream.Apply(flag("a", 7, "while there was no replica"))
		awaitInThird("while there was no replica")
		f.moveTo(third, func() {})
		f.expect("a", "while there was no replica")

		if f.fdv2() && !f.keepsFirstBasis {
			assert.Zero(f.t, second.Stats().FullTransfers, "the SDK was current")
			assert.Zero(f.t, third.Stats().FullTransfers, "the SDK was one change behind")
		}
	},
}
