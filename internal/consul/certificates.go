package consul

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// ParsePrivateKey accepts a key in PEM. Whether it fits is checked with its certificate.
func ParsePrivateKey(text string) (string, error) {
	if block, _ := pem.Decode([]byte(strings.TrimSpace(text))); block == nil || !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		return "", errors.New("holds no private key in PEM")
	}
	return strings.TrimSpace(text) + "\n", nil
}

// clientCertificates returns the one from the Consul CLI's variables, else that of the values, or none.
func (o *Options) clientCertificates() ([]tls.Certificate, error) {
	if o.CertFile != "" || o.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("loading the client certificate from CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY: %w", err)
		}
		return []tls.Certificate{certificate}, nil
	}
	if o.CertPEM == "" {
		return nil, nil
	}
	certificate, err := tls.X509KeyPair([]byte(o.CertPEM), []byte(o.KeyPEM))
	if err != nil {
		return nil, fmt.Errorf("global.tls.clientCert and clientKey are not a pair: %w", err)
	}
	return []tls.Certificate{certificate}, nil
}

// Fingerprints returns the start of the SHA-256 of each certificate in a bundle.
func Fingerprints(bundle string) []string {
	var fingerprints []string
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		sum := sha256.Sum256(block.Bytes)
		fingerprints = append(fingerprints, hex.EncodeToString(sum[:8]))
	}
	return fingerprints
}
