package consul

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/consul/api"
)

// shunned holds the addresses that took a connection and then failed. Go's
// dialer moves on to a name's next address only if it cannot connect, so one
// server that hangs or has no leader would hide the others behind the same name.
type shunned struct {
	mu        sync.Mutex
	addresses map[string]bool
}

var errShunned = errors.New("this server failed a moment ago")

// control makes the dialer skip them.
func (s *shunned) control(_, address string, _ syscall.RawConn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.addresses[address] {
		return errShunned
	}
	return nil
}

func (s *shunned) replace(addresses map[string]bool) (before int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, s.addresses = len(s.addresses), maps.Clone(addresses)
	return before
}

// askLeader returns nil once one of the addresses behind server i knows a leader.
// Those that failed before it stay shunned until it fails in its turn.
func (s *Servers) askLeader(ctx context.Context, i int) error {
	var first error
	failed := map[string]bool{}
	for forgiven := false; ; forgiven = true {
		address, err := askLeaderOnce(ctx, s.clients[i])
		switch {
		case err == nil:
			return nil
		case address != "" && !failed[address] && ctx.Err() == nil && isName(s.urls[i]):
			first, failed[address] = cmp.Or(first, err), true
			s.shunned.replace(failed)
			s.Close()
		case s.shunned.replace(nil) == 0 || forgiven:
			return cmp.Or(first, err)
		}
	}
}

// askLeaderOnce also returns the address that it reached, if any.
func askLeaderOnce(ctx context.Context, client *api.Client) (string, error) {
	var reached atomic.Value
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { reached.Store(info.Conn.RemoteAddr().String()) },
		ConnectDone: func(_, address string, err error) {
			if err == nil {
				reached.Store(address)
			}
		},
	})
	leader, err := client.Status().LeaderWithQueryOptions(new(api.QueryOptions).WithContext(ctx))
	if err == nil && leader == "" {
		err = errNoLeader
	}
	address, _ := reached.Load().(string)
	return address, err
}

func isName(server string) bool {
	parsed, err := url.Parse(server)
	if err != nil {
		return false
	}
	_, err = netip.ParseAddr(parsed.Hostname())
	return err != nil && parsed.Scheme != "unix"
}
