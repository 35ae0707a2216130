package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe/pipeline"
)

const (
	trialTimeout = 3 * time.Minute
	settle       = 200 * time.Millisecond // before a reading, and between changes
	crowdFlags   = 10                     // few, so that the memory is the streams' own
)

// A result is one run of both trials, each on a new process.
type result struct {
	stormCPU               time.Duration
	stormPeak              int64 // since the process began
	streamMemory           int64
	changeDelay, changeCPU time.Duration
}

// storm has clients connect at even intervals, as a deployment's pods do, and load every flag.
func (r *result) storm(ctx context.Context, relay relay, w workload) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel() // closes the streams
	p, err := relay.start(ctx, w.flags, w.redisURL)
	if err != nil {
		return err
	}
	defer p.stop()

	least := w.flags * len(flagAt(0, 1).Object) * 3 / 4
	before, after, err := p.measure(ctx, func() error {
		var clients errgroup.Group
		for i := range w.clients {
			clients.Go(func() error {
				if err := sleep(ctx, w.within*time.Duration(i)/time.Duration(w.clients)); err != nil {
					return err
				}
				_, err := p.subscribe(ctx, 64<<10, least)
				return err
			})
		}
		return clients.Wait()
	})
	r.stormCPU, r.stormPeak = after.cpu-before.cpu, after.peak
	return err
}

// crowd opens many streams, then times changes from the upstream to the last of them.
func (r *result) crowd(ctx context.Context, relay relay, w workload) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel() // closes the streams
	p, err := relay.start(ctx, crowdFlags, w.redisURL)
	if err != nil {
		return err
	}
	defer p.stop()

	streams := make([]stream, w.streams)
	before, after, err := p.measure(ctx, func() error {
		var clients errgroup.Group
		clients.SetLimit(16)
		for i := range streams {
			clients.Go(func() (err error) {
				streams[i], err = p.subscribe(ctx, 4<<10, 1)
				return err
			})
		}
		return clients.Wait()
	})
	if err != nil {
		return err
	}
	r.streamMemory = (after.resident - before.resident) / int64(w.streams)

	delays := make([]time.Duration, w.changes)
	before, after, err = p.measure(ctx, func() (err error) {
		for i := 0; i < len(delays) && err == nil; i++ {
			delays[i], err = p.change(ctx, streams, flagAt(0, 2+i))
		}
		return err
	})
	r.changeDelay, r.changeCPU = median(delays), (after.cpu-before.cpu)/time.Duration(w.changes)
	return err
}

func (p *process) measure(ctx context.Context, work func() error) (before, after usage, err error) {
	if err = sleep(ctx, settle); err != nil {
		return before, after, err
	}
	before, errBefore := p.usage()
	if err = errors.Join(errBefore, work(), sleep(ctx, settle)); err != nil {
		return before, after, err
	}
	after, err = p.usage()
	return before, after, err
}

func (p *process) change(ctx context.Context, streams []stream, c pipeline.Change) (time.Duration, error) {
	var clients errgroup.Group
	for _, s := range streams {
		clients.Go(func() error { return s.expect("patch", len(c.Object)/2) })
	}
	if err := sleep(ctx, settle); err != nil {
		return 0, err
	}
	began := time.Now()
	p.upstream.Apply(c)
	err := clients.Wait()
	return time.Since(began), err
}

// A stream reads events without parsing them, to leave the machine to the relay.
type stream struct{ *bufio.Reader }

// subscribe returns once the first event, of at least that size, has come. The stream lasts until ctx ends.
func (p *process) subscribe(ctx context.Context, buffer, least int) (stream, error) {
	resp, err := p.get(ctx, "/all") //nolint:bodyclose // by ctx
	if err != nil {
		return stream{}, err
	}
	s := stream{bufio.NewReaderSize(resp.Body, buffer)}
	return s, s.expect("put", least)
}

func (s stream) expect(name string, least int) error {
	size, named, midLine := 0, false, false
	for {
		line, err := s.ReadSlice('\n')
		switch {
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return fmt.Errorf("waiting for a %s: %w", name, err)
		case midLine || len(line) > 1:
			size += len(line)
			named = named || !midLine && string(bytes.TrimSpace(line)) == "event: "+name
		case named && size >= least:
			return nil
		default:
			return fmt.Errorf("an event of %d bytes came in place of a %s of %d or more", size, name, least)
		}
		midLine = err != nil
	}
}

// flagAt is a flag of about 1.2 KB, with targets, rules and a rollout.
func flagAt(i, version int) pipeline.Change {
	random := rand.New(rand.NewPCG(uint64(i), uint64(version))) //nolint:gosec // neither is negative
	users := make([][]byte, 16)
	for u := range users {
		users[u] = fmt.Appendf(nil, `"user-%010x"`, random.Uint64()>>24)
	}
	key, weight := fmt.Sprintf("checkout.experiment-%06d", i), random.IntN(100_000)
	return pipeline.Put(pipeline.KindFlag, key, version, fmt.Appendf(nil,
		`{"key":%q,"on":true,"prerequisites":[],"targets":[{"values":[%s],"variation":1}],"contextTargets":[],"rules":[`+
			`{"id":"%016x","variation":1,"trackEvents":false,"clauses":[`+
			`{"contextKind":"user","attribute":"email","op":"endsWith","values":["@example.com","@example.org"],"negate":false},`+
			`{"contextKind":"user","attribute":"country","op":"in","values":["CH","BR","JP"],"negate":false}]},`+
			`{"id":"%016x","variation":2,"trackEvents":false,"clauses":[`+
			`{"contextKind":"device","attribute":"build","op":"greaterThan","values":[%d],"negate":false}]}],`+
			`"fallthrough":{"rollout":{"contextKind":"user","variations":[{"variation":0,"weight":%d},{"variation":1,"weight":%d}]}},`+
			`"offVariation":0,"variations":["control","one page","express"],"clientSide":false,"salt":"%032x",`+
			`"trackEvents":false,"trackEventsFallthrough":false,"debugEventsUntilDate":null,"version":%d,"deleted":false}`,
		key, bytes.Join(users, []byte(",")), random.Uint64(), random.Uint64(), random.IntN(5000), weight, 100_000-weight, random.Uint64(), version))
}
