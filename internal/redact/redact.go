// Package redact shows configuration without its secrets.
package redact

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// Key shows only whether there is a key.
func Key(key string) string {
	if key == "" {
		return ""
	}
	return Mask
}

// URL keeps the scheme, the host and the path. Text that is not such a URL may
// be anything, a pasted key included, and is hidden whole.
func URL(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return Key(raw)
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// Header keeps the names.
func Header(h http.Header) string { return fmt.Sprint(slices.Sorted(maps.Keys(h))) }
