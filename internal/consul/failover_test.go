package consul

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// behindOneName returns servers that one name leads to, always in the same order.
// Each replies as its entry in leaders says: with that JSON, or for "hang" never.
func behindOneName(t *testing.T, leaders []atomic.Value) *Servers {
	var addresses []string
	for i := range leaders {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if reply, _ := leaders[i].Load().(string); reply != "hang" {
				_, _ = io.WriteString(w, reply)
				return
			}
			<-r.Context().Done()
		}))
		t.Cleanup(server.Close)
		addresses = append(addresses, server.Listener.Addr().String())
	}
	servers, err := NewServers(Options{Servers: []string{"servers.test"}, Timeout: 3 * time.Second})
	require.NoError(t, err)
	transport, ok := servers.http.Transport.(*timeoutTransport)
	require.True(t, ok)
	dial := transport.DialContext
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		for _, address := range addresses {
			if conn, err = dial(ctx, network, address); err == nil {
				break
			}
		}
		return conn, err
	}
	return servers
}

func TestOneNameFailsOverToEachOfItsAddresses(t *testing.T) {
	leaders := make([]atomic.Value, 3)
	servers := behindOneName(t, leaders)
	leaderWhen := func(replies ...string) (string, error) {
		for i, reply := range replies {
			leaders[i].Store(reply)
		}
		client, err := servers.Connect(t.Context())
		if err != nil {
			return "", err
		}
		servers.Close() // A new connection must go to the same server.
		return client.Status().Leader()
	}

	leader, err := leaderWhen("hang", `""`, `"third"`)
	require.NoError(t, err)
	assert.Equal(t, "third", leader)

	leader, err = leaderWhen(`"first"`, `""`, `""`)
	require.NoError(t, err)
	assert.Equal(t, "first", leader, "a server that failed earlier gets another chance")

	_, err = leaderWhen(`""`, `""`, `""`)
	require.Error(t, err)
	assert.Equal(t, NoLeader, Diagnose(err).Class)

	leader, err = leaderWhen(`""`, `"second"`, `""`)
	require.NoError(t, err)
	assert.Equal(t, "second", leader)
}
