package fleettest

import (
	"net/http"
	"net/url"
	"regexp"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/protocol"
	"github.com/flagpipe/flagpipe/store"
)

// An official is an FDv2 client with no flagpipe in it. It sends its selector, and believes any answer.
type official struct {
	data    *store.Snapshot
	clock   clock // of the relay that made the selector
	witness *witness

	// Of its last request. stream is nil unless that opened one.
	server     *replica
	serverTime clock
	stream     *exchange
	decoder    protocol.Decoder
}

var event = regexp.MustCompile(`event: ?(.+)\n(?:id:.*\n)?data: ?(.+)\n`)

// readStream applies what the official client's stream has brought.
func (f *fleet) readStream() {
	if o := &f.official; o.stream != nil {
		for _, e := range event.FindAllSubmatch(o.stream.drain(), -1) {
			f.believe(o.decoder.Decode(string(e[1]), e[2]))
		}
	}
}

func (o *official) disconnect() {
	if o.stream != nil {
		_ = o.stream.Close()
	}
	o.stream, o.decoder = nil, protocol.Decoder{}
}

// resume has the official client poll a replica, or open a stream to it.
func (f *fleet) resume(r *replica, streams bool) {
	o, route := &f.official, "/sdk/poll"
	if streams {
		route = "/sdk/stream"
	}
	o.disconnect()
	o.server = r
	o.serverTime.set(r.front.clock.get())
	basis := shiftSelector(o.data.Selector().State, o.clock.aheadOf(&o.serverTime))
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, balancerURL+route+"?basis="+url.QueryEscape(basis), http.NoBody)
	require.NoError(f.t, err)
	req.Header.Set("Authorization", fleetKey)
	resp, err := r.front.answer(req, &o.serverTime, func() time.Duration { return 0 })
	if err != nil {
		return
	}
	if resp.StatusCode == http.StatusOK && streams {
		o.stream = resp.Body.(*exchange)
		synctest.Wait()
		f.readStream()
		return
	}
	if resp.StatusCode == http.StatusOK {
		f.believe(protocol.DecodePoll(resp.Body))
	}
	_ = resp.Body.Close()
}

func (f *fleet) believe(outcome protocol.Outcome, err error) {
	require.NoError(f.t, err)
	if outcome.Data == nil || outcome.Data.Intent == pipeline.None {
		return
	}
	o := &f.official
	o.data = o.data.Apply(*outcome.Data)
	o.clock.set(o.serverTime.get())
	f.tell("the official client takes %v from %s", valuesOf(o.data), o.server.name)
	o.witness.see(valuesOf(o.data))
}
