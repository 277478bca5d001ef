package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func TestInitTakesWhatPeoplesManifestsAlreadyHold(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	method, server := s.Cluster.KubernetesMethod(), s.Consul.Servers[0]
	bearer := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(bearer, []byte(harness.Must(s.Kube.Token(t.Context(), s.namespace, "default"))(t)+"\r\n"), 0o600))

	for name, row := range map[string]struct {
		flags, env []string
		meta       string
	}{
		"consul-k8s 0.49's flags": {
			flags: []string{
				"-acl-auth-method=" + method, "-component-name=client", "-init-type=client", "-bearer-token-file=" + bearer,
				"-server-address=" + harness.Loopback, fmt.Sprint("-server-port=", server.Port),
				"-use-https", "-ca-file=" + s.Consul.CAFile, "-tls-server-name=" + harness.ServerName,
				"-log-level=info", "-log-json=true", "-consul-api-timeout=30s",
			},
			env:  []string{"NAMESPACE=" + s.namespace, "POD_NAME=old"},
			meta: `"component":"client"`,
		},
		"consul-k8s 1.x's variables": {
			env: []string{
				"CONSUL_ADDRESSES=" + harness.Loopback, fmt.Sprint("CONSUL_HTTP_PORT=", server.Port),
				"CONSUL_USE_TLS=true", "CONSUL_CACERT_FILE=" + s.Consul.CAFile, "CONSUL_TLS_SERVER_NAME=" + harness.ServerName,
				"CONSUL_LOGIN_AUTH_METHOD=" + method, "CONSUL_LOGIN_BEARER_TOKEN_FILE=" + bearer,
				"CONSUL_LOGIN_DATACENTER=" + harness.Datacenter, "CONSUL_LOGIN_META=component=client,pod=shop/web",
			},
			meta: `"pod":"shop/web"`,
		},
		"the Consul CLI's variables": {
			flags: []string{"-acl-auth-method=" + method, "-bearer-token-file=" + bearer},
			// A token that is meant for the app must not spoil the login.
			env: []string{"CONSUL_HTTP_ADDR=" + server.URL(), "CONSUL_CACERT=" + s.Consul.CAFile, "CONSUL_HTTP_TOKEN=expired"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			sink := filepath.Join(dir, "acl-token")
			command := harness.Must(harness.Legate("client-acl-init",
				append(row.flags, "-acl-dir="+dir, "-token-sink-file="+sink, "-termination-log="+filepath.Join(dir, "log"))...))(t)
			command.Env = row.env
			require.NoError(t, harness.Must(command.Run(t.Context()))(t).Err())

			secret := string(harness.Must(os.ReadFile(sink))(t))
			token, _, err := s.Consul.Client.ACL().TokenReadSelf(&api.QueryOptions{Token: secret})
			require.NoError(t, err)
			assert.Equal(t, method, token.AuthMethod)
			assert.Contains(t, token.Description, row.meta)

			var config struct {
				ACL struct{ Tokens struct{ Agent string } }
			}
			require.NoError(t, json.Unmarshal(harness.Must(os.ReadFile(filepath.Join(dir, contract.ConfigFileName)))(t), &config))
			assert.Equal(t, secret, config.ACL.Tokens.Agent)
		})
	}
}
