package proxyenv

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
)

const defaultRedisPort = 6379

// readRedis reads the REDIS_ variables only after USE_REDIS, since Kubernetes sets some wherever a Service has that name.
func (r *reader) readRedis(s *Settings) {
	for _, name := range r.suffixes("LD_PREFIX_") {
		if prefix := r.variables["LD_PREFIX_"+name]; prefix != "" {
			if s.RedisPrefixes == nil {
				s.RedisPrefixes = map[string]string{}
			}
			s.RedisPrefixes[name] = prefix
		}
	}
	if !r.bool("USE_REDIS") {
		return
	}
	s.Redis = redisstore.Config{
		URL: r.redisURL(), Username: r.variables["REDIS_USERNAME"], Password: r.variables["REDIS_PASSWORD"],
		CAFile: r.variables["REDIS_CA_FILE"], CertFile: r.variables["REDIS_CLIENT_CERT_FILE"], KeyFile: r.variables["REDIS_CLIENT_KEY_FILE"],
		ConnectTimeout: r.duration("REDIS_CONNECT_TIMEOUT", 0), ReadTimeout: r.duration("REDIS_READ_TIMEOUT", 0),
	}
	if _, rest, _ := strings.Cut(s.Redis.URL, ":"); r.bool("REDIS_TLS") {
		s.Redis.URL = "rediss:" + rest
	}
	if r.variables["REDIS_TTL"] != "" {
		r.fail("REDIS_TTL", "the Relay Proxy no longer accepts it either. Remove it")
	}
	if r.bool("REDIS_CLUSTER") {
		r.fail("REDIS_CLUSTER", "flagpipe writes to one Redis, and not to a cluster")
	}
	r.note("flagpipe serves from memory, and only copies its flags to Redis", "CACHE_TTL")
	r.note("every write is atomic", "REDIS_ATOMIC_UPSERT")
}

func (r *reader) redisURL() string {
	host, port := r.variables["REDIS_HOST"], r.variables["REDIS_PORT"]
	if r.variables["REDIS_URL"] != "" {
		if host != "" || port != "" {
			r.fail("REDIS_URL", "set either it, or REDIS_HOST and REDIS_PORT")
		}
		r.url("REDIS_URL", "rediss", "redis")
		return r.variables["REDIS_URL"]
	}
	if address, linked := strings.CutPrefix(port, "tcp://"); linked { // as Docker and Kubernetes set it
		return "redis://" + address
	}
	return "redis://" + net.JoinHostPort(cmp.Or(host, "localhost"), strconv.Itoa(r.port("REDIS_PORT", defaultRedisPort)))
}
