// Package integration tests legate's binaries against kube-apiserver, etcd and
// Consul, all real and on loopback.
package integration

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/legate-k8s/legate/test/harness"
)

func TestMain(m *testing.M) {
	code := m.Run()
	for _, shared := range started {
		shared.Close()
	}
	os.Exit(code)
}

// The shared servers start when a test first asks for them. A test that stops
// or reconfigures a server starts its own.
var (
	// sharedKube is the client cluster. Its namespaces are never removed, and
	// every server-acl-init sees all of them: take names from uniqueName.
	sharedKube = share(func() (*harness.Kube, error) { return harness.StartKube(context.Background()) })
	// otherKube is the cluster that the servers would run in.
	otherKube = share(func() (*harness.Kube, error) { return harness.StartKube(context.Background()) })
	// sharedConsul has ACLs, TLS, gossip encryption and auto_encrypt. Each test
	// registers under a global.name of its own.
	sharedConsul = share(func() (*harness.Consul, error) {
		return harness.StartConsul(context.Background(), harness.ConsulOptions{})
	})
)

type closer interface{ Close() }

var (
	startedMu sync.Mutex
	started   []closer
)

func share[T closer](start func() (T, error)) func(testing.TB) T {
	once := sync.OnceValues(func() (T, error) {
		server, err := start()
		if err == nil {
			startedMu.Lock()
			defer startedMu.Unlock()
			started = append(started, server)
		}
		return server, err
	})
	return func(tb testing.TB) T {
		tb.Helper()
		return harness.Must(once())(tb)
	}
}

var names atomic.Int32

// uniqueName returns a name for a namespace or a cluster that no other test has.
func uniqueName(prefix string) string { return fmt.Sprintf("%s%d", prefix, names.Add(1)) }
