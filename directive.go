package flagpipe

import (
	"math/rand/v2"
	"time"

	"github.com/flagpipe/flagpipe/pipeline"
)

const maxTTL = time.Hour

// ttlOf is the TTL rule. A TTL that the server chose is used exactly. The default
// is spread out, so that a fleet does not come back all at once. With no
// directive it is zero.
func ttlOf(d *pipeline.Directive, random *rand.Rand) time.Duration {
	switch {
	case d == nil:
		return 0
	case d.TTL > 0 && d.TTL <= maxTTL:
		return d.TTL
	default:
		return maxTTL - time.Duration(random.Int64N(int64(maxTTL/2)+1))
	}
}
