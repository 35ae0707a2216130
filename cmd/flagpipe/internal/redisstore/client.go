package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Config says how to reach Redis. Only URL is required.
type Config struct {
	// URL is redis://[user:password@]host[:port][/database], or rediss:// for TLS.
	URL string
	// Username and Password are used if the URL has none.
	Username, Password string
	// PasswordFile, if set, gives the password in place of URL and Password. It is read again for each connection.
	PasswordFile string
	// CAFile, CertFile and KeyFile are PEM files, for TLS.
	CAFile, CertFile, KeyFile string
	// ConnectTimeout and ReadTimeout default to 5s.
	ConnectTimeout, ReadTimeout time.Duration
}

// A Client is the connections to one Redis, which the environments share.
type Client struct{ redis *redis.Client }

// NewClient connects only when it is first used. No error quotes the URL, which may hold a password.
func NewClient(cfg Config) (*Client, error) {
	options, err := cfg.options()
	if err != nil {
		return nil, err
	}
	redis.SetLogger(silence{}) // every fault also comes back as an error
	return &Client{redis.NewClient(options)}, nil
}

// Server returns the URL without any credentials.
func (c *Client) Server() string {
	if o := c.redis.Options(); o.TLSConfig != nil {
		return "rediss://" + o.Addr
	}
	return "redis://" + c.redis.Options().Addr
}

// Close must be called after every [Store.Run] has returned.
func (c *Client) Close() error { return c.redis.Close() }

type silence struct{}

func (silence) Printf(context.Context, string, ...any) {}

var errBadURL = errors.New("write the URL as redis://host:port or rediss://host:port, with any password escaped")

func (c Config) options() (*redis.Options, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" {
		return nil, errBadURL
	}
	u.RawQuery = "" // the Relay Proxy ignores it
	o, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, errBadURL
	}
	if _, hasPassword := u.User.Password(); !hasPassword { // as in redis-cli, a lone word is the password
		o.Username, o.Password = "", o.Username
	}
	o.Username, o.Password = cmp.Or(o.Username, c.Username), cmp.Or(o.Password, c.Password)
	if c.PasswordFile != "" {
		if _, err := c.readPassword(); err != nil {
			return nil, err
		}
		o.CredentialsProviderContext = func(context.Context) (username, password string, err error) {
			password, err = c.readPassword()
			return o.Username, password, err
		}
	}
	o.DialTimeout, o.ReadTimeout = cmp.Or(c.ConnectTimeout, 5*time.Second), cmp.Or(c.ReadTimeout, 5*time.Second)
	o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1 // the callers retry
	// These keep it to commands that every Redis and its proxies have.
	o.Protocol, o.DisableIdentity = 2, true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return o, c.addCertificates(o.TLSConfig)
}

func (c Config) readPassword() (string, error) {
	text, err := os.ReadFile(c.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("its password file: %w", errors.Unwrap(err)) // without the path, which may be the password
	}
	return strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n"), nil
}

func (c Config) addCertificates(config *tls.Config) error {
	if config == nil && c.CAFile+c.CertFile+c.KeyFile != "" { // or else the password would travel in the clear, unnoticed
		return errors.New("a CA file or a certificate needs TLS: write the URL as rediss://host:port, or set REDIS_TLS")
	}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return fmt.Errorf("its CA file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("its CA file holds no PEM certificate")
		}
	}
	if c.CertFile != "" || c.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return fmt.Errorf("its client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return nil
}
