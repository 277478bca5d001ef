//go:debug x509usefallbackroots=1

package discover

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// strays counts requests that were meant for a metadata service or for the internet.
var strays atomic.Int32

// TestMain hides the user's own cloud settings, and leads whatever an SDK might
// try by default to a loopback server, where any request fails the run.
func TestMain(m *testing.M) {
	trap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		strays.Add(1)
		fmt.Fprintln(os.Stderr, "stray request:", r.Method, r.Host, r.URL.Path)
		w.WriteHeader(http.StatusForbidden)
	}))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "PATH" && name != "TMPDIR" {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"HOME": os.DevNull, "HTTP_PROXY": trap.URL, "HTTPS_PROXY": trap.URL,
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_SERVICE_ENDPOINT": trap.URL,
		"GCE_METADATA_HOST": trap.Listener.Addr().String(), "IDENTITY_ENDPOINT": trap.URL, "IDENTITY_HEADER": "trap",
	} {
		os.Setenv(name, value)
	}
	// Every httptest server has this certificate.
	secure, roots := httptest.NewTLSServer(nil), x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	x509.SetFallbackRoots(roots)
	secure.Close()

	code := m.Run()
	if strays.Load() > 0 {
		code = 1
	}
	os.Exit(code)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func find(t *testing.T, text string) ([]query.Server, error) {
	t.Helper()
	q, err := query.Parse(text)
	require.NoError(t, err)
	return Lookup(t.Context(), q)
}

// found returns the addresses, as the command prints them with --ports.
func found(t *testing.T, text string) string {
	t.Helper()
	servers, err := find(t, text)
	require.NoError(t, err)
	var addresses []string
	for _, server := range servers {
		addresses = append(addresses, server.Address(0))
	}
	return strings.Join(addresses, " ")
}

func requireNoMatch(t *testing.T, text string) {
	t.Helper()
	_, err := find(t, text)
	require.ErrorIs(t, err, query.ErrNoMatch)
}

func failure(t *testing.T, text string) string {
	t.Helper()
	servers, err := find(t, text)
	require.ErrorContains(t, err, "the lookup failed")
	require.NotErrorIs(t, err, query.ErrNoMatch)
	require.Empty(t, servers, "half a list is no answer")
	return err.Error()
}

// page returns the nth page of items: the first item, then nothing, then one at a time.
func page[T any](items []T, token string) (_ []T, next string) {
	pages := [][]T{items[:min(1, len(items))], nil}
	for i := 1; i < len(items); i++ {
		pages = append(pages, items[i:i+1])
	}
	n := len(token)
	if n+1 < len(pages) {
		next = token + "n"
	}
	return pages[n], next
}
