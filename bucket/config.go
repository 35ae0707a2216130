package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"gocloud.dev/blob"
)

// Config names the object, for a source or a publisher.
type Config struct {
	// Bucket stays the caller's to close. On S3 a publisher needs permission to list it,
	// since a missing object otherwise looks like a forbidden one.
	Bucket *blob.Bucket
	// Key is the object's name. Give each environment its own: a pod that has never
	// reached the server cannot tell whose flags it reads.
	Key string
	// Name is the source's. Default "bucket".
	Name string
	// Interval is how often a synchronizer looks at the object, and about how often a
	// fleet writes it at most. Keep it far above the time of an upload. Default 30s.
	Interval time.Duration
	// MaxBytes limits the object, read or written. Default 256 MiB.
	MaxBytes int64
}

func (c Config) complete() (Config, error) {
	switch {
	case c.Bucket == nil || c.Key == "":
		return c, errors.New("bucket: the config needs a Bucket and a Key")
	case c.Interval < 0:
		return c, fmt.Errorf("bucket: Interval is negative (%v)", c.Interval)
	case c.MaxBytes < 0:
		return c, fmt.Errorf("bucket: MaxBytes is negative (%d)", c.MaxBytes)
	}
	c.Name, c.Interval, c.MaxBytes = cmp.Or(c.Name, "bucket"), cmp.Or(c.Interval, 30*time.Second), cmp.Or(c.MaxBytes, 256<<20)
	return c, nil
}
