package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStringsGiveWayToAServicesName(t *testing.T) {
	values, err := Parse(`
global: {datacenter: dc7}
externalServers: {hosts: ["provider=aws tag_key=a tag_value=b", "a.test:443", "exec=servers"]}
discovery: {namespace: infra, gossipPort: 9301}`)
	require.NoError(t, err)
	require.NoError(t, values.Validate(), "a second check loses nothing")

	assert.Equal(t, []string{"a.test:443", "legate-servers.infra.svc"}, values.ExternalServers.Hosts)
	assert.Equal(t, "server.dc7.consul", values.ExternalServers.TLSServerName)
	join, err := values.JoinAddresses()
	require.NoError(t, err)
	assert.Equal(t, []string{"a.test:8301", "legate-servers.infra.svc:9301"}, join)
	hosts, _, err := values.Discovery.Queries()
	require.NoError(t, err)
	assert.Len(t, hosts, 2)
	assert.True(t, values.Rejoins())
}

func TestAJoinStringLeavesTheHostsAlone(t *testing.T) {
	values, err := Parse(`{externalServers: {hosts: [a.test]}, client: {join: ["provider=gce tag_value=consul"]}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"legate-servers-gossip.legate.svc:8301"}, values.Client.Join)
	assert.Equal(t, []string{"a.test"}, values.ExternalServers.Hosts)
	assert.Empty(t, values.ExternalServers.TLSServerName)
}

func TestABadStringIsNamedByItsPlaceAndNotQuoted(t *testing.T) {
	_, err := Parse(`client: {join: [a.test, "provider=aws secret_access_key=hunter2 region=x tag_kye=a"]}`)
	require.ErrorContains(t, err, "client.join[1]: tag_kye is not a key of provider=aws: the nearest is tag_key")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAPublicCANeedsTheServersName(t *testing.T) {
	_, err := Parse(`externalServers: {useSystemRoots: true, hosts: ["exec=servers"]}`)
	require.ErrorContains(t, err, "externalServers.tlsServerName is empty")
}
