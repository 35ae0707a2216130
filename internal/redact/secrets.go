package redact

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// Masking anything shorter would blank ordinary words.
const minSecretLength = 6

// Secrets masks what a server or a proxy may echo from a request. The zero value
// is ready to use, a nil one masks nothing, and it is safe for concurrent use.
type Secrets struct {
	mu    sync.Mutex
	forms []string // longest first, since one may hold another
}

// Add masks secret from now on, also as an error would quote it or a URL would hold it.
func (s *Secrets) Add(secret string) {
	if s == nil || len(secret) < minSecretLength {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	quoted := strconv.Quote(secret)
	for _, form := range []string{secret, quoted[1 : len(quoted)-1], url.QueryEscape(secret), strings.ToLower(secret)} {
		if !slices.Contains(s.forms, form) {
			s.forms = append(s.forms, form)
		}
	}
	slices.SortFunc(s.forms, func(a, b string) int { return len(b) - len(a) })
}

// Mask returns text without the secrets.
func (s *Secrets) Mask(text string) string {
	if s == nil {
		return text
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, form := range s.forms {
		text = strings.ReplaceAll(text, form, Mask)
	}
	return text
}

// Cut returns at most limit bytes of text, with "…" for what it leaves out. Mask
// first: a secret that has been cut is no longer recognized.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + "…"
}

// Reword returns an error that wraps err, and has text in place of its own.
func Reword(err error, text string) error { return &reworded{text: text, cause: err} }

type reworded struct {
	text  string
	cause error
}

func (e *reworded) Error() string { return e.text }
func (e *reworded) Unwrap() error { return e.cause }
