package doctor

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/config"
)

func TestAnotherDomainsServiceIsNotLookedForHere(t *testing.T) {
	for host, want := range map[string]bool{
		"servers.consul.svc": true, "servers.consul.svc.cluster.local": true, "servers.consul.svc.cluster.local.": true,
		"servers.consul.svc.clusterset.local": false, "consul.prod.svc.example.com": false, "consul.svc": false,
	} {
		_, _, local := localService(host)
		assert.Equal(t, want, local, host)
	}
}

func TestTheUsersTokenGoesOnlyToConfirmedServers(t *testing.T) {
	t.Setenv(api.HTTPTokenFileEnvName, "")
	t.Setenv(api.HTTPTokenEnvName, "mine")
	sent := func(unconfirmed bool, address string) (string, Status) {
		t.Setenv(api.HTTPAddrEnvName, address)
		e := &exam{installation: &installation{values: config.Default(), unconfirmed: unconfirmed}}
		found := e.checkInstallation(t.Context())
		require.NotNil(t, e.connection, found.details)
		return e.connection.Token, found.status
	}
	token, status := sent(true, "")
	assert.Empty(t, token)
	assert.Equal(t, Unchecked, status)
	token, _ = sent(true, "127.0.0.1:8501")
	assert.Equal(t, "mine", token)
	token, _ = sent(false, "")
	assert.Equal(t, "mine", token)
}

func TestRulesThatWereNotComparedGetNoTick(t *testing.T) {
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	defer failing.Close()
	client, err := api.NewClient(&api.Config{Address: failing.URL, Token: "any"})
	require.NoError(t, err)
	e := &exam{installation: &installation{values: config.Default()}, client: client, view: new(authmethod.View)}
	require.Equal(t, Unchecked, e.checkMethod(t.Context()).status)
	assert.Equal(t, Unchecked, e.checkRules(t.Context()).status)
}
