package server

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/redisstore"
	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
)

// openRedis returns nil if there is to be none.
func (c *Config) openRedis(ctx context.Context) (*redisstore.Client, error) {
	if c.Redis.URL == "" {
		return nil, nil
	}
	var prefixes []string
	for _, e := range c.Environments {
		prefix, err := c.prefixOf(e.Name, nil)
		if err != nil {
			return nil, usage.Mistake(inEnvironment(e.Name, err))
		}
		prefixes = append(prefixes, prefix)
	}
	client, err := redisstore.NewClient(c.Redis)
	if err != nil {
		return nil, usage.Mistake(fmt.Errorf("redis: %w", err))
	}
	if err := client.RefuseBigSegments(ctx, prefixes); err != nil {
		_ = client.Close() // err says more
		return nil, usage.Mistake(err)
	}
	return client, nil
}

// prefixOf fails unless the environment has a place in Redis to itself. served may
// have environments that were added after the start, which c does not list.
func (c *Config) prefixOf(name string, served []*servedEnv) (string, error) {
	lone := func(name string) string {
		if len(c.Environments) == 1 && c.Environments[0].Name == name {
			return cmp.Or(c.RedisPrefixes[""], redisstore.DefaultPrefix)
		}
		return ""
	}
	prefix := cmp.Or(c.RedisPrefixes[name], lone(name))
	if prefix == "" {
		return "", fmt.Errorf("with Redis, each of several environments needs a prefix: set LD_PREFIX_%s, or give --redis-prefix %[1]s=PREFIX", name)
	}
	var names []string
	for _, e := range c.Environments {
		names = append(names, e.Name)
	}
	for _, e := range served {
		names = append(names, e.name)
	}
	for _, other := range names {
		if other != name && cmp.Or(c.RedisPrefixes[other], lone(other)) == prefix {
			return "", fmt.Errorf("its prefix in Redis is also that of %s", other)
		}
	}
	return prefix, nil
}
