package statuspage

import "time"

// Clients says who uses one environment of a relay.
type Clients struct {
	// Streams has the largest group first.
	Streams []Streams `json:"streams"`
	// Keys are in the order in which they were given.
	Keys []Key `json:"keys"`
	// Refused has the latest first.
	Refused []Refused `json:"refused"`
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

// A Refused is a client that was lately refused its flags, and so any override.
type Refused struct {
	Name    string `json:"sdk"`
	Version string `json:"version"`
	Address string `json:"address"`
	// ForwardedFor is the address that a proxy, or the client itself, has claimed.
	ForwardedFor string    `json:"forwardedFor,omitempty"`
	At           time.Time `json:"at"`
}

// A Folder says what is not read in the folder of overrides.
type Folder struct {
	// Count is how many files are ignored, and Ignored names the first few.
	Count   int      `json:"count"`
	Ignored []string `json:"ignored"`
	Error   string   `json:"error,omitempty"`
}

// Unlisted counts the ignored files that are not named.
func (f Folder) Unlisted() int { return f.Count - len(f.Ignored) }

// Undo says which changes can be undone.
type Undo struct {
	// Earliest is the first time that can be asked for, and Limit says why. It is zero while there is no data.
	Earliest time.Time `json:"earliest,omitzero"`
	Limit    string    `json:"limit"`
	// Count is how many changes are kept, and Changes has the latest, newest first.
	Count   int        `json:"count"`
	Changes []Undoable `json:"changes"`
}

// An Undoable is one change of the server's. With ?undo=Time, it is the first to be undone.
type Undoable struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// A Relay is what flagpipe serve adds to a pipeline's status.
type Relay struct {
	Clients      Clients `json:"clients"`
	KeyFileError string  `json:"keyFileError,omitempty"`
	// OverridesDir is nil while nothing is amiss there.
	OverridesDir *Folder `json:"overridesDir,omitempty"`
	Undo         Undo    `json:"undo"`
	// BigSegments are named only if the relay writes to Redis.
	BigSegments []string `json:"bigSegments,omitempty"`
}
