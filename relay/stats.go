package relay

import "sync/atomic"

// Stats describe a [Handler] at one moment. The totals are since it was made.
type Stats struct {
	// Ready means that it has data to serve, and is not draining.
	Ready bool
	// Streams counts those that are open.
	Streams int
	// FullTransfers counts the times that a client was sent all of the data.
	FullTransfers int64
	// BytesSent counts the bytes of polls and streams, after compression.
	BytesSent int64
	// SlowClients counts the clients that were dropped because they stopped reading.
	SlowClients int64
	// EventFailures counts the posts of events that the upstream refused for good.
	EventFailures int64
	// EventsDropped counts the posts of events that did not get upstream: the EventFailures,
	// and those that were too large, found no room in the queue or lost it, or were left in it when Run ended.
	EventsDropped int64
	// EventBytesQueued is the memory that posts take until they have gone upstream.
	EventBytesQueued int64
	Refusals         Refusals
}

// Refusals counts the requests that were refused, by cause.
type Refusals struct {
	// WrongKey counts the 401s.
	WrongKey int64
	// WrongFilter counts the 400s for a payload filter that is not the upstream's. The others are 503s.
	WrongFilter int64
	// NotReady counts requests that came while there was no data, or that might have cost the client an override.
	NotReady int64
	// CutOff counts requests that a balancer may take to another replica, while this one is not Valid.
	CutOff int64
	// UnknownSelector counts clients that may have held newer data than the relay.
	UnknownSelector int64
	// TooManyStreams counts streams past [Config.MaxStreams].
	TooManyStreams int64
	// Draining counts streams that came after [Handler.Drain], or the end of [Handler.Run].
	Draining int64
}

type counters struct {
	fullTransfers, bytesSent, slowClients, eventFailures, eventsDropped atomic.Int64
	refusals                                                            [refusalCount]atomic.Int64
}

// Stats returns the current figures.
func (h *Handler) Stats() Stats {
	c := &h.counters
	open, closed := h.streams.status()
	return Stats{
		Ready:            h.view.Load() != nil && !closed,
		Streams:          open,
		FullTransfers:    c.fullTransfers.Load(),
		BytesSent:        c.bytesSent.Load(),
		SlowClients:      c.slowClients.Load(),
		EventFailures:    c.eventFailures.Load(),
		EventsDropped:    c.eventsDropped.Load(),
		EventBytesQueued: h.eventQueue.size(),
		Refusals: Refusals{
			WrongKey:        c.refusals[wrongKey].Load(),
			WrongFilter:     c.refusals[wrongFilter].Load(),
			NotReady:        c.refusals[notReady].Load() + c.refusals[lacksOverride].Load(),
			CutOff:          c.refusals[cutOff].Load(),
			UnknownSelector: c.refusals[unknownSelector].Load(),
			TooManyStreams:  c.refusals[tooManyStreams].Load(),
			Draining:        c.refusals[draining].Load(),
		},
	}
}
