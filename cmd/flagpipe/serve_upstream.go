package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/proxyenv"
)

// newUpstreamTransport carries flags and events, through the proxy if there is one.
func newUpstreamTransport(settings proxyenv.Settings) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // a whole fleet posts its events through it
	if settings.ProxyURL != nil {
		transport.Proxy = http.ProxyURL(settings.ProxyURL)
	}
	if len(settings.CACertFiles) > 0 {
		roots, err := systemRootsAnd(settings.CACertFiles)
		if err != nil {
			return nil, fmt.Errorf("PROXY_CA_CERTS: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return transport, nil
}

func systemRootsAnd(files []string) (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, file := range files {
		certs, err := os.ReadFile(file) //nolint:gosec // the operator names the file
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(certs) {
			return nil, fmt.Errorf("%s has no PEM certificate", file)
		}
	}
	return roots, nil
}
