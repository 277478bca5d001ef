package doctor

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/hashicorp/memberlist"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/config"
)

// Consul turns away a member without its tags, which would hide an announcement. A bare list takes any.
func TestProbeAnnouncesNoMember(t *testing.T) {
	settings := memberlist.DefaultLANConfig()
	settings.BindAddr, settings.BindPort, settings.LogOutput, settings.SecretKey = "127.0.0.1", 0, io.Discard, make([]byte, 32)
	peer, err := memberlist.Create(settings)
	require.NoError(t, err)
	defer func() { assert.NoError(t, peer.Shutdown()) }()

	for range 3 {
		assert.Zero(t, probeGossip(t.Context(), peer.LocalNode().Address(), base64.StdEncoding.EncodeToString(settings.SecretKey), time.Minute))
	}
	assert.Equal(t, 1, peer.NumMembers())
}

// The injected fault is a server that advertises an address which is closed to this machine alone.
func TestALaptopsOwnTroubleIsNotTheClusters(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, err)
	members := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `[{"Name": "server", "Addr": "127.0.0.1", "Port": %s, "Status": 1, "Tags": {"role": "consul"}},
			{"Name": "agent", "Addr": "127.0.0.2", "Port": 8301, "Status": 1}]`, port)
	}))
	defer members.Close()
	client, err := api.NewClient(&api.Config{Address: members.URL, Token: "none"})
	require.NoError(t, err)

	check := func(inCluster bool, agentAddress string) Status {
		e := &exam{
			Options: Options{Timeout: time.Minute, InCluster: inCluster}, installation: &installation{values: config.Default()},
			client: client, pods: []podSummary{{agent: &agent{addresses: []string{agentAddress}}}},
		}
		return e.checkGossipTCP(t.Context()).status
	}
	assert.Equal(t, Unchecked, check(false, "127.0.0.2:8301"), "the cluster's agent is alive")
	assert.Equal(t, Failed, check(false, "127.0.0.3:8301"), "it is not a member")
	assert.Equal(t, Failed, check(true, "127.0.0.2:8301"), "this is the pods' own view")
}
