package main

import (
	"cmp"
	"errors"
	"flag"
	"maps"
	"slices"
	"strings"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
)

// redisFlags are laid over what the Relay Proxy's variables say.
type redisFlags struct {
	url, passwordFile, caFile string
	prefixes                  map[string]string // by environment; "" stands for the only one
}

func (r *redisFlags) add(set *flag.FlagSet) {
	r.prefixes = map[string]string{}
	nonEmptyVar(set, &r.url, "redis-url", "give a URL", "keep the flags in the Redis at this `URL` too: redis://[user:@]host:port, or rediss:// for TLS")
	nonEmptyVar(set, &r.passwordFile, "redis-password-file", "name a file", "the `file` with the password for Redis")
	nonEmptyVar(set, &r.caFile, "redis-ca-file", "name a file", "trust the PEM certificates in this `file` for Redis")
	set.Func("redis-prefix", "the `prefix` in Redis, or NAME=PREFIX for each of several environments (default: launchdarkly)", func(text string) error {
		name, prefix, named := strings.Cut(text, "=")
		if !named {
			name, prefix = "", name
		}
		r.prefixes[name] = prefix
		if prefix == "" {
			return errors.New("the prefix is empty")
		}
		return nil
	})
}

func (f *serveFlags) fillRedis() error {
	f.Redis, f.RedisPrefixes = f.settings.Redis, map[string]string{}
	maps.Copy(f.RedisPrefixes, f.settings.RedisPrefixes)
	if f.redis.url != "" {
		if strings.HasPrefix(strings.ToLower(f.Redis.URL), "rediss:") && strings.HasPrefix(strings.ToLower(f.redis.url), "redis:") {
			return errors.New("the variables ask for TLS to Redis, so write --redis-url as rediss://host:port")
		}
		f.Redis.URL = f.redis.url
	}
	if f.Redis.URL == "" {
		for _, name := range slices.Sorted(maps.Keys(f.RedisPrefixes)) {
			f.settings.Unused = append(f.settings.Unused, proxyenv.Unused{
				Variable: "LD_PREFIX_" + name, Reason: "USE_REDIS is not set, so the flags are frozen for whoever reads them from Redis",
			})
		}
		if f.given("redis-password-file", "redis-ca-file", "redis-prefix") {
			return errors.New("the other --redis flags need --redis-url")
		}
		return nil
	}
	maps.Copy(f.RedisPrefixes, f.redis.prefixes)
	f.Redis.CAFile, f.Redis.PasswordFile = cmp.Or(f.redis.caFile, f.Redis.CAFile), f.redis.passwordFile
	return nil
}
