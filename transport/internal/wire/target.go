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
	"time"

	"github.com/flagpipe/flagpipe/internal/loglimit"
	"github.com/flagpipe/flagpipe/internal/redact"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/transport"
)

const (
	// DefaultMaxBytes limits one transfer unless the user says otherwise.
	DefaultMaxBytes = 256 << 20

	// StallLimit is how long a transfer may go without progress.
	StallLimit = time.Minute
	// TransferLimit is how long it may take in all, however steadily it advances.
	TransferLimit = 10 * time.Minute

	userAgent = "flagpipe/1"
)

// A Target is a checked endpoint and one path on it.
type Target struct {
	MaxBytes int64

	url           *url.URL
	filter        string // the payload filter in its query
	keys          *transport.Keyring
	header        http.Header // the user's
	headerTimeout time.Duration
	client        http.Client
	secrets       redact.Secrets
	logLimit      loglimit.Limiter
}

// NewTarget checks e. Its errors quote nothing that could be a secret.
func NewTarget(e transport.Endpoint, path string) (*Target, error) {
	t := &Target{MaxBytes: cmp.Or(e.MaxBytes, DefaultMaxBytes), headerTimeout: cmp.Or(e.HeaderTimeout, defaultHeaderTimeout)}
	t.keys = cmp.Or(e.Keyring, transport.NewKeyring(e.SDKKey, nil))
	switch err := checkKey(t.keys.Wanted()); {
	case err != nil:
		return nil, err
	case e.MaxBytes < 0:
		return nil, fmt.Errorf("MaxBytes is negative (%d)", e.MaxBytes)
	case e.HeaderTimeout < 0:
		return nil, fmt.Errorf("HeaderTimeout is negative (%v)", e.HeaderTimeout)
	}
	base, err := parseBase(e.URL)
	if err != nil {
		return nil, err
	}
	if t.header, err = checkedHeader(e.Header); err != nil {
		return nil, err
	}
	t.addSecrets(base)
	base.Path = cmp.Or(base.Path, "/")
	t.url, t.filter = base.JoinPath(path), pipeline.FilterID(base.Query().Get("filter"))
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

func (t *Target) addSecrets(u *url.URL) {
	password, _ := u.User.Password()
	secrets := []string{password, u.RawQuery}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	for _, values := range t.header {
		for _, value := range values { // a server may quote only the token of "Bearer TOKEN"
			secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	for _, secret := range secrets {
		t.secrets.Add(secret)
	}
}
