package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// rereadCertEvery lets a renewed certificate take effect without a restart.
const rereadCertEvery = time.Minute

// loadTLS returns nil if there are no files.
func loadTLS(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	var mu sync.Mutex
	current, readAt := &cert, time.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) >= rereadCertEvery {
			readAt = time.Now()
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
				current = &renewed
			} else {
				logger.Warn("certificate not read; the last one stays", "error", err)
			}
		}
		return current, nil
	}}, nil
}
