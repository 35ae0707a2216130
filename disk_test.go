package flagpipe

import "github.com/flagpipe/flagpipe/internal/cache"

// WithDisk lets a test make the cache's file system hang, which no real one does on request.
func (c Config) WithDisk(disk cache.Disk) Config {
	c.disk = disk
	return c
}
