package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's format, which docs/operations.md describes.
const (
	formatKey   = "format"
	certKey     = "ca.crt"
	privateKey  = "ca.key"
	previousKey = "previous.crt"

	format = 1
)

// errNewerFormat marks a Secret that must be left alone: overwriting it would
// start a fight with the newer replicas that wrote it.
var errNewerFormat = errors.New("a newer legate wrote it")

// record is what the Secret holds.
type record struct {
	current *authority
	// previous are CAs whose leaves may still be served. Their keys are not kept.
	previous []*x509.Certificate
}

// succeed returns a record with a new CA, which goes on trusting the given ones.
func succeed(trusted []*x509.Certificate, now time.Time) (*record, error) {
	ca, err := newAuthority(now)
	if err != nil {
		return nil, err
	}
	r := &record{current: ca}
	for _, cert := range trusted {
		if now.Before(cert.NotAfter) && !r.trusts(cert) {
			r.previous = append(r.previous, cert)
		}
	}
	return r, nil
}

func (r *record) certs() []*x509.Certificate {
	return append([]*x509.Certificate{r.current.cert}, r.previous...)
}

func (r *record) trusts(cert *x509.Certificate) bool {
	return slices.ContainsFunc(r.certs(), cert.Equal)
}

// bundle is what caBundle must be.
func (r *record) bundle() []byte { return encodeCerts(r.certs()...) }

func (r *record) encode() (map[string][]byte, error) {
	key, err := keyutil.MarshalPrivateKeyToPEM(r.current.key)
	if err != nil {
		return nil, fmt.Errorf("encoding the CA's key: %w", err)
	}
	data := map[string][]byte{
		formatKey:  []byte(strconv.Itoa(format)),
		certKey:    encodeCerts(r.current.cert),
		privateKey: key,
	}
	if len(r.previous) > 0 {
		data[previousKey] = encodeCerts(r.previous...)
	}
	return data, nil
}

func decode(data map[string][]byte) (*record, error) {
	version, err := strconv.Atoi(string(bytes.TrimSpace(data[formatKey])))
	if err != nil || version < format {
		return nil, fmt.Errorf("%s is missing or not a version", formatKey)
	}
	if version > format {
		return nil, fmt.Errorf("%w, in format %d; upgrade legate, or delete the Secret to get a new CA", errNewerFormat, version)
	}
	pair, err := tls.X509KeyPair(data[certKey], data[privateKey])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certKey, privateKey, err)
	}
	key, canSign := pair.PrivateKey.(crypto.Signer)
	if !canSign || !pair.Leaf.IsCA {
		return nil, fmt.Errorf("%s is not a CA", certKey)
	}
	r := &record{current: &authority{cert: pair.Leaf, key: key}}
	if len(data[previousKey]) > 0 {
		if r.previous, err = certutil.ParseCertsPEM(data[previousKey]); err != nil {
			return nil, fmt.Errorf("%s: %w", previousKey, err)
		}
	}
	return r, nil
}

// check returns why the record's CA must be replaced, or nil. It signs a leaf
// and verifies it, since a CA can parse and still be of no use.
func (r *record) check(hosts []string, now time.Time) error {
	leaf, err := r.current.issue(hosts, now)
	if err != nil {
		return err
	}
	if _, err := r.encode(); err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(r.current.cert)
	if _, err := leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now}); err != nil {
		return fmt.Errorf("%s: %w", certKey, err)
	}
	return nil
}

func encodeCerts(certs ...*x509.Certificate) []byte {
	var out []byte
	for _, cert := range certs {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: cert.Raw})...)
	}
	return out
}
