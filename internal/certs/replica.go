package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// maxSettle is how long API servers get to load a changed caBundle. They watch
// it, so they usually need milliseconds.
const maxSettle = 10 * time.Second

// replica makes one process's decisions. It does no I/O.
type replica struct {
	overlap time.Duration

	// published is the last record that was seen in caBundle, and since is when
	// its current CA was first seen there. Only this process's clock is used.
	published *record
	since     time.Time

	signer *authority
	hosts  []string
	leaf   atomic.Pointer[tls.Certificate]
}

// change is why a record must be written, in the form of an event.
type change struct{ kind, reason, message string }

// plan returns the record that the Secret must hold, and a change if it holds
// another. data is nil if there is no Secret; bundled is caBundle as it is now.
func (r *replica) plan(data map[string][]byte, bundled []*x509.Certificate, hosts []string, now time.Time) (*record, *change, error) {
	stored, err := decode(data)
	if errors.Is(err, errNewerFormat) {
		return nil, nil, err
	}
	if err == nil {
		err = stored.check(hosts, now)
	}

	// Whatever a replica may be serving under stays trusted, though the Secret lost it.
	trusted := bundled
	if r.published != nil {
		trusted = slices.Concat(bundled, r.published.certs())
	}

	var why change
	switch {
	case data == nil && len(trusted) == 0:
		why = change{corev1.EventTypeNormal, "CACreated", "Made the webhook's CA"}
	case data == nil:
		why = change{corev1.EventTypeWarning, "CAReplaced", "Made a new CA, because the Secret was missing"}
	case err != nil:
		why = change{corev1.EventTypeWarning, "CAReplaced", fmt.Sprintf("Made a new CA, because the stored one was unusable: %v", err)}
	case dueForRenewal(stored.current.cert, now):
		trusted = stored.certs()
		why = change{corev1.EventTypeNormal, "CARotated", "Made a new CA, because the last one expires at " + stored.current.cert.NotAfter.Format(time.RFC3339)}
	case len(stored.previous) > 0 && r.trustedFor(stored, now) >= r.overlap:
		return &record{current: stored.current}, &change{corev1.EventTypeNormal, "CARetired", "Stopped trusting the previous CA"}, nil
	default:
		return stored, nil, nil
	}
	next, err := succeed(trusted, now)
	return next, &why, err
}

// trustedFor is how long rec's current CA is known to have been in caBundle.
func (r *replica) trustedFor(rec *record, now time.Time) time.Duration {
	if r.published == nil || !r.published.current.cert.Equal(rec.current.cert) {
		return 0
	}
	return now.Sub(r.since)
}

// observe takes note that caBundle holds rec, and moves to its CA when that is safe.
func (r *replica) observe(rec *record, hosts []string, now time.Time) error {
	r.since = now.Add(-r.trustedFor(rec, now))
	r.published = rec

	// Waiting helps only while something else is trusted: this replica's own
	// leaf or, if it has none yet, perhaps another replica's.
	canWait := len(rec.previous) > 0 && (r.signer == nil || rec.trusts(r.signer.cert))
	signer := r.signer
	if !canWait || r.trustedFor(rec, now) >= r.settle() {
		signer = rec.current
	}
	if signer == nil || (r.signer != nil && signer.cert.Equal(r.signer.cert) && slices.Equal(hosts, r.hosts)) {
		return nil
	}
	return r.issue(signer, hosts, now)
}

// renew replaces an ageing leaf. It needs no API server.
func (r *replica) renew(now time.Time) error {
	if leaf := r.leaf.Load(); leaf == nil || !dueForRenewal(leaf.Leaf, now) {
		return nil
	}
	return r.issue(r.signer, r.hosts, now)
}

func (r *replica) issue(signer *authority, hosts []string, now time.Time) error {
	leaf, err := signer.issue(hosts, now)
	if err != nil {
		return err
	}
	r.signer, r.hosts = signer, hosts
	r.leaf.Store(leaf)
	return nil
}

func (r *replica) settle() time.Duration { return min(maxSettle, r.overlap/4) }

// rotating reports whether a step is waiting only for time to pass.
func (r *replica) rotating() bool { return r.published != nil && len(r.published.previous) > 0 }
