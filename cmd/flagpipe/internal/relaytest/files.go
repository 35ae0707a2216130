package relaytest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// SaveFile returns the path of a new file.
func SaveFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "flags")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// SaveIn writes a file in a folder.
func SaveIn(t *testing.T, dir, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

// SaveCertificate writes a new certificate for loopback, and its key, to one file.
func SaveCertificate(t *testing.T, path string) *x509.Certificate {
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
