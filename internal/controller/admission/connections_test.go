package admission

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func limitedServer(t *testing.T, limit int, stopping *atomic.Bool) *httptest.Server {
	limiter := newConnections(limit)
	server := httptest.NewUnstartedServer(limiter.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), stopping))
	server.TLS = &tls.Config{GetConfigForClient: limiter.admit, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

// reused makes a request, and reports whether an earlier connection carried it.
func reused(t *testing.T, server *httptest.Server) (was bool) {
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { was = info.Reused }})
	harness.Must(harness.Get(ctx, server.Client(), server.URL))(t)
	return was
}

func TestIdleConnectionsGiveWayAndABusyOneIsKept(t *testing.T) {
	const limit = 4
	server := limitedServer(t, limit, new(atomic.Bool))
	transport, isTransport := server.Client().Transport.(*http.Transport)
	require.True(t, isTransport)
	dialer := tls.Dialer{Config: transport.TLSClientConfig}
	require.False(t, reused(t, server))

	var idle []net.Conn
	for range 5 * limit {
		conn := harness.Must(dialer.DialContext(t.Context(), "tcp", server.Listener.Addr().String()))(t)
		t.Cleanup(func() { _ = conn.Close() })
		idle = append(idle, conn)
		require.True(t, reused(t, server))
	}
	for i, conn := range idle {
		wait, want := harness.Patience, io.EOF
		if i >= len(idle)-(limit-1) {
			wait, want = 10*time.Millisecond, os.ErrDeadlineExceeded
		}
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(wait)))
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, want, "connection %d", i)
	}
}

func TestAStoppingReplicaEndsEachConnectionAfterItsAnswer(t *testing.T) {
	var stopping atomic.Bool
	server := limitedServer(t, 4, &stopping)
	require.False(t, reused(t, server))
	stopping.Store(true)
	require.True(t, reused(t, server))
	require.False(t, reused(t, server))
}
