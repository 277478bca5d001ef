package certs

import (
	"crypto/x509"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const testOverlap = 10 * time.Minute

var testHosts = []string{"legate-webhook.legate.svc"}

// world is a Secret, a caBundle and a clock, with an API server that is slow to
// load the bundle.
type world struct {
	t        require.TestingT
	now      time.Time
	secret   map[string][]byte
	history  []published
	replicas []*replica
	reasons  []string
}

type published struct {
	at    time.Time
	certs []*x509.Certificate
}

func newWorld(t require.TestingT, replicas int) *world {
	w := &world{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.history = []published{{}}
	for range replicas {
		w.replicas = append(w.replicas, &replica{overlap: testOverlap})
	}
	w.wait(0)
	w.wait(maxSettle)
	return w
}

func (w *world) bundle() []*x509.Certificate { return w.history[len(w.history)-1].certs }

func (w *world) pass(r *replica) {
	rec, why, err := r.plan(w.secret, w.bundle(), testHosts, w.now)
	require.NoError(w.t, err)
	if why != nil {
		w.secret, err = rec.encode()
		require.NoError(w.t, err)
		w.reasons = append(w.reasons, why.reason)
	}
	w.history = append(w.history, published{w.now, rec.certs()})
	require.NoError(w.t, r.observe(rec, testHosts, w.now))
	require.NoError(w.t, r.renew(w.now))
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	for _, r := range w.replicas {
		w.pass(r)
	}
}

// requireTrusted checks each leaf against every bundle that an API server may still hold.
func (w *world) requireTrusted() {
	for i, bundle := range slices.Backward(w.history) {
		roots := x509.NewCertPool()
		for _, cert := range bundle.certs {
			roots.AddCert(cert)
		}
		for _, r := range w.replicas {
			if leaf := r.leaf.Load(); leaf != nil {
				_, err := leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: testHosts[0], CurrentTime: w.now})
				require.NoError(w.t, err, "bundle %d of %d, after %v", i+1, len(w.history), w.reasons)
			}
		}
		if w.now.Sub(bundle.at) >= maxSettle {
			return
		}
	}
}

func TestEveryLeafIsAlwaysTrusted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 2)
		anyReplica := rapid.IntRange(0, len(w.replicas)-1)
		for range rapid.IntRange(1, 15).Draw(t, "steps") {
			switch rapid.SampledFrom([]string{"delete", "corrupt", "restart", "pass", "wait"}).Draw(t, "step") {
			case "delete":
				w.secret = nil
			case "corrupt":
				if w.secret != nil {
					key := rapid.SampledFrom(slices.Sorted(maps.Keys(w.secret))).Draw(t, "key")
					w.secret[key] = []byte("damaged")
				}
			case "restart":
				w.replicas[anyReplica.Draw(t, "replica")] = &replica{overlap: testOverlap}
			case "pass":
				w.pass(w.replicas[anyReplica.Draw(t, "replica")])
			case "wait":
				// A running replica makes a pass at least every few seconds of a rotation.
				w.wait(0)
				d := rapid.SampledFrom([]time.Duration{time.Second, maxSettle, testOverlap}).Draw(t, "for")
				if d > maxSettle {
					w.wait(maxSettle)
				}
				w.wait(d)
			}
			w.requireTrusted()
		}

		for _, d := range []time.Duration{0, maxSettle, testOverlap} {
			w.wait(d)
		}
		require.Len(t, w.bundle(), 1)
		for _, r := range w.replicas {
			require.NoError(t, r.leaf.Load().Leaf.CheckSignatureFrom(w.bundle()[0]))
		}
	})
}

func TestTheCARotatesUnaidedBeforeItEnds(t *testing.T) {
	w := newWorld(t, 2)
	for range 300 {
		for _, d := range []time.Duration{48 * time.Hour, maxSettle} {
			w.wait(d)
			w.requireTrusted()
		}
	}
	require.Equal(t, []string{"CACreated", "CARotated", "CARetired", "CARotated", "CARetired"}, w.reasons)
}

func TestAnExpiredCAIsReplacedWithoutWaiting(t *testing.T) {
	w := newWorld(t, 1)
	w.replicas[0] = &replica{overlap: testOverlap}
	w.wait(2 * caLifetime)
	require.Len(t, w.bundle(), 1)
	require.NoError(t, w.replicas[0].leaf.Load().Leaf.CheckSignatureFrom(w.bundle()[0]))
}

func TestALeafIsRenewedWhileTheAPIServerIsAway(t *testing.T) {
	w := newWorld(t, 1)
	for range 30 {
		w.now = w.now.Add(24 * time.Hour)
		require.NoError(t, w.replicas[0].renew(w.now))
		w.requireTrusted()
	}
}

func TestAnUnusableSecretIsReplacedAndTheKeyIsNamed(t *testing.T) {
	other := newWorld(t, 1)
	leaf := other.replicas[0].leaf.Load().Leaf
	for name, c := range map[string]struct {
		key   string
		value []byte
	}{
		"no format":       {formatKey, nil},
		"another's key":   {privateKey, other.secret[privateKey]},
		"not a CA":        {certKey, encodeCerts(leaf)},
		"a damaged chain": {previousKey, []byte("damaged")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.secret[c.key] = c.value
			rec, why, err := w.replicas[0].plan(w.secret, nil, testHosts, w.now)
			require.NoError(t, err)
			require.Equal(t, "CAReplaced", why.reason)
			require.Contains(t, why.message, c.key)
			require.True(t, rec.trusts(w.bundle()[0]), "the CA in use is remembered though caBundle was cleared too")
		})
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	w := newWorld(t, 1)
	w.secret[formatKey] = []byte("2")
	_, why, err := w.replicas[0].plan(w.secret, w.bundle(), testHosts, w.now)
	require.ErrorIs(t, err, errNewerFormat)
	require.Nil(t, why)
}
