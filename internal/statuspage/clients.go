package statuspage

import "time"

// Clients says who uses one environment of a relay.
type Clients struct {
	// Streams has the largest group first.
	Streams []Streams `json:"streams"`
	// Keys are in the order in which they were given.
	Keys []Key `json:"keys"`
}

// Streams counts the open streams that have one SDK, protocol and key.
type Streams struct {
	Name     string `json:"sdk"`
	Version  string `json:"version"`
	Protocol string `json:"protocol"`
	KeyID    string `json:"keyId"`
	Count    int    `json:"count"`
}

// A Key is an accepted key and its use. Clients that poll show only in Requests and LastUsed.
type Key struct {
	ID       string    `json:"id"`
	Obscured string    `json:"key"`
	Streams  int       `json:"streams"`
	Requests int64     `json:"requests"`
	LastUsed time.Time `json:"lastUsed,omitzero"`
}
