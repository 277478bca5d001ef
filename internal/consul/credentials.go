package consul

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/legate-k8s/legate/internal/textfile"
)

// MaxCredentialSize is the most that a Kubernetes Secret holds.
const MaxCredentialSize = 1 << 20

// The Parse functions return a credential in its clean form. Their errors read
// on from the name of its source, and never quote it.

// ParseToken accepts a Consul token or a service account's.
func ParseToken(text string) (string, error) {
	token := strings.TrimSpace(text)
	if token == "" {
		return "", errors.New("is empty: put the token there")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return "", errors.New("holds more than a token: keep only the token itself, on one line and without quotes")
	}
	return token, nil
}

// ParseGossipKey accepts the output of consul keygen.
func ParseGossipKey(text string) (string, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if n := len(key); err != nil || n != 16 && n != 24 && n != 32 {
		return "", errors.New("is not a gossip key: use the servers' own, which is 16, 24 or 32 bytes in base64")
	}
	return base64.StdEncoding.EncodeToString(key), nil
}

// ParseCA accepts a bundle of PEM certificates. It refuses a private key,
// because the CA is copied into pod specs.
func ParseCA(text string) (string, error) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	text = strings.Join(lines, "\n")
	if strings.Contains(text, "PRIVATE KEY-----") {
		return "", errors.New("holds a private key: give only the CA's certificate")
	}

	var bundle strings.Builder
	found := 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		found++
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("has a damaged certificate in PEM block %d (%w): copy the CA again", found, err)
		}
		bundle.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes}))
	}
	// pem.Decode passes over a block that is cut short.
	if found != strings.Count(text, "-----BEGIN") {
		return "", errors.New("has a PEM block that is cut short or damaged: copy the CA again")
	}
	if found == 0 {
		return "", errors.New("holds no PEM certificate: give the CA as text that starts with -----BEGIN CERTIFICATE-----")
	}
	return bundle.String(), nil
}

// ReadToken reads and parses a token file.
func ReadToken(path string) (string, error) { return ReadCredential(path, ParseToken) }

// ReadCredential reads a file through one of the Parse functions.
func ReadCredential(path string, parse func(string) (string, error)) (string, error) {
	text, err := textfile.Read(path, MaxCredentialSize)
	if err != nil {
		return "", err
	}
	credential, err := parse(text)
	if err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	return credential, nil
}
