package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
)

// newUpstreamTransport carries flags and events, through the proxy if there is one.
func newUpstreamTransport(proxy *url.URL, caCertFiles []string) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // a whole fleet posts its events through it
	if proxy != nil {
		transport.Proxy = http.ProxyURL(proxy)
	}
	if len(caCertFiles) > 0 {
		roots, err := systemRootsAnd(caCertFiles)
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
