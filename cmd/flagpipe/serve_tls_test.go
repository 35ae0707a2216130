package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

// saveCertificate writes a new certificate for loopback, and its key, to one file.
func saveCertificate(t *testing.T, path string) *x509.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	parsed, err := x509.ParseCertificate(cert)
	require.NoError(t, err)
	return parsed
}

func TestServeSpeaksTLS(t *testing.T) {
	path, roots := filepath.Join(t.TempDir(), "tls.pem"), x509.NewCertPool()
	roots.AddCert(saveCertificate(t, path))
	r := startServe(t, withKey, "--base-url", newServer(t).URL(), "--tls-cert", path, "--tls-key", path)
	require.Regexp(t, "^https://", r.url)
	for _, http2 := range []bool{false, true} {
		r.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2, DisableKeepAlives: true}}
		assert.Regexp(t, `^200 {"a":`, r.get(r.url+"/sdk/flags"))
		r.stream(sdkKey)
	}
}

func TestARenewedCertificateIsUsedAndAHalfSavedOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs testkit.Logs
		path := filepath.Join(t.TempDir(), "tls.pem")
		first := saveCertificate(t, path)
		config, err := loadTLS(path, path, logs.Logger())
		require.NoError(t, err)
		aMinuteLater := func() *x509.Certificate {
			time.Sleep(time.Minute)
			cert, err := config.GetCertificate(nil)
			require.NoError(t, err)
			return cert.Leaf
		}

		require.NoError(t, os.Truncate(path, 100))
		assert.True(t, first.Equal(aMinuteLater()))
		assert.Len(t, logs.With("certificate not read"), 1)
		assert.True(t, saveCertificate(t, path).Equal(aMinuteLater()))
	})
}
