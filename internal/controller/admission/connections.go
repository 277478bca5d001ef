package admission

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxConnections is above the 200 writes that an API server runs at once by default.
	maxConnections = 256
	// requestTimeout bounds reading a request's body, and writing its answer.
	requestTimeout = 10 * time.Second
)

// connections limits how many TLS connections are open. webhook.Server has
// time-outs but no limit, and does not expose its listener, so they are counted
// from their ClientHello.
//
// Over the limit, the one that has been quiet the longest is closed. Refusing
// the newest instead would let idle clients lock the API server out.
type connections struct {
	limit int

	mu     sync.Mutex
	byPeer map[string]*connection
}

type connection struct {
	net.Conn
	active time.Time
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, byPeer: map[string]*connection{}}
}

// admit is a tls.Config's GetConfigForClient.
func (c *connections) admit(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byPeer) >= c.limit {
		maps.DeleteFunc(c.byPeer, func(_ string, conn *connection) bool { return conn.closed() })
	}
	if len(c.byPeer) >= c.limit {
		c.closeQuietest()
	}
	c.byPeer[hello.Conn.RemoteAddr().String()] = &connection{Conn: hello.Conn, active: time.Now()}
	return nil, nil //nolint:nilnil // This is how crypto/tls is told to keep its config.
}

func (c *connections) closeQuietest() {
	var quietest *connection
	for _, conn := range c.byPeer {
		if quietest == nil || conn.active.Before(quietest.active) {
			quietest = conn
		}
	}
	_ = quietest.Close()
	delete(c.byPeer, quietest.RemoteAddr().String())
}

func (c *connection) closed() bool {
	socket, isSocket := c.Conn.(syscall.Conn)
	if !isSocket {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// guard marks a request's connection as active and gives the request a deadline.
func (c *connections) guard(next http.Handler, stopping *atomic.Bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now := time.Now()
		c.mu.Lock()
		if conn := c.byPeer[r.RemoteAddr]; conn != nil {
			conn.active = now
			// Without the first deadline a slow body, and without the second a client
			// that does not read, would hold the connection for ever.
			_ = conn.SetReadDeadline(now.Add(requestTimeout))
			_ = conn.SetWriteDeadline(now.Add(2 * requestTimeout))
		}
		c.mu.Unlock()

		if stopping.Load() {
			// Send the API server to another replica before this connection is closed under it.
			w.Header().Set("Connection", "close")
		}
		// webhook.Server cancels the requests that are in flight when it is told to stop.
		next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context())))
	})
}
