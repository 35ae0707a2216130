package server

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/relaytest"
	"github.com/flagpipe/flagpipe/internal/rig/testkit"
)

func TestTheServerSpeaksTLS(t *testing.T) {
	path, roots := filepath.Join(t.TempDir(), "tls.pem"), x509.NewCertPool()
	roots.AddCert(relaytest.SaveCertificate(t, path))
	cfg := single(relaytest.NewUpstream(t))
	cfg.TLSCert, cfg.TLSKey = path, path
	r := startReady(t, cfg)
	require.Regexp(t, "^https://", r.URL)
	for _, http2 := range []bool{false, true} {
		r.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2, DisableKeepAlives: true}}
		assert.Regexp(t, `^200 {"a":`, r.Get(r.URL+"/sdk/flags"))
		r.Stream(sdkKey)
	}
}

func TestARenewedCertificateIsUsedAndAHalfSavedOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs testkit.Logs
		path := filepath.Join(t.TempDir(), "tls.pem")
		first := relaytest.SaveCertificate(t, path)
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
		assert.True(t, relaytest.SaveCertificate(t, path).Equal(aMinuteLater()))
	})
}
