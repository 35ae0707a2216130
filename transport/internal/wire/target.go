// Package wire is the HTTP that polling and streaming have in common: building
// a request, bounding every wait, redirects, status codes and keeping secrets.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

const (
	// DefaultMaxBytes limits one transfer unless the user says otherwise.
	DefaultMaxBytes = 256 << 20

	userAgent = "flagpipe/1"
)

// A Target is a checked endpoint and one path on it.
type Target struct {
	MaxBytes int64

	url     *url.URL
	header  http.Header // the key and the user's headers
	client  http.Client
	secrets *strings.Replacer
}

// NewTarget checks e. Its errors quote nothing that could be a secret.
func NewTarget(e transport.Endpoint, path string) (*Target, error) {
	key := strings.TrimSpace(e.SDKKey)
	switch {
	case key == "":
		return nil, errors.New("the SDK key is missing")
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return nil, errors.New("the SDK key has a character that cannot be in an HTTP header: copy it again")
	case e.MaxBytes < 0:
		return nil, fmt.Errorf("MaxBytes is negative (%d)", e.MaxBytes)
	}
	base, err := parseBase(e.URL)
	if err != nil {
		return nil, err
	}
	header, err := checkedHeader(e.Header)
	if err != nil {
		return nil, err
	}
	header.Set("Authorization", key)

	t := &Target{MaxBytes: cmp.Or(e.MaxBytes, DefaultMaxBytes), header: header, secrets: secretsOf(key, base)}
	base.Path = cmp.Or(base.Path, "/")
	t.url = base.JoinPath(path)
	if e.Client != nil {
		t.client = *e.Client
	}
	return t, nil
}

func parseBase(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the base URL is not valid: write it as https://host[:port][/path]")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, errors.New("the base URL is not valid: its port is above 65535")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") // url.Parse lets a typed space through
	return u, nil
}

// checkedHeader returns a copy with canonical names. A header that net/http
// would refuse on every request is refused once, here.
func checkedHeader(extra http.Header) (http.Header, error) {
	header := http.Header{}
	for name, values := range extra {
		badName := name == "" || strings.ContainsFunc(name, func(r rune) bool {
			return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
		})
		badValue := strings.ContainsFunc(strings.Join(values, ""), func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
		if badName || badValue {
			return nil, fmt.Errorf("the extra header %.20q has a character that HTTP does not allow", name)
		}
		for _, value := range values {
			header.Add(name, value)
		}
	}
	return header, nil
}

// TooLarge is the error for a transfer past MaxBytes.
func (t *Target) TooLarge() error {
	return fmt.Errorf("%w: a transfer is larger than the limit of %d bytes (transport.Endpoint.MaxBytes)", pipeline.ErrInvalidData, t.MaxBytes)
}

// secretsOf guards against text that is not ours: a server or a proxy may echo
// the request. Anything very short is left, or it would blank ordinary words.
func secretsOf(key string, u *url.URL) *strings.Replacer {
	password, _ := u.User.Password()
	secrets := []string{key, password, u.RawQuery}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= 6 {
			pairs = append(pairs, secret, redact.Mask)
		}
	}
	return strings.NewReplacer(pairs...)
}

// Quote makes a server's text fit for a log: short, and without secrets.
func (t *Target) Quote(text string) string { return fmt.Sprintf("%.200s", t.secrets.Replace(text)) }

// Explain puts the URL before err, and takes the secrets out. Explain(nil) is nil.
func (t *Target) Explain(err error) error {
	if err == nil {
		return nil
	}
	return &explained{text: redact.URL(t.url.String()) + ": " + t.secrets.Replace(err.Error()), cause: err}
}

type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }
