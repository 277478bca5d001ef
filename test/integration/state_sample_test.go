package integration

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func TestStateSampleIsReadBackByTheCLIAndDNS(t *testing.T) {
	t.Parallel()
	dnsPort := harness.Must(harness.FreePort())(t)
	consul := harness.NewConsul(t, harness.ConsulOptions{HCL: fmt.Sprintf("ports { dns = %d }", dnsPort)})
	d := newDeclarer(t, consul)
	d.file = harness.Must(harness.Sample("state.yaml"))(t)
	before := consulContents(t, d.api)

	assert.Contains(t, d.exits(2, "plan"), "Plan: 6 to create.")
	require.Equal(t, before, consulContents(t, d.api), "a plan writes nothing")
	output := d.apply()
	assert.Contains(t, output, "[6/6] create KeyValue/orders-pool-size")
	assert.Contains(t, output, "Nothing will run the 1 check declared here unless this is running: legate monitor --owner "+d.owner)

	cli := func(args ...string) string {
		result := harness.Must(harness.Command{Path: harness.Must(harness.Program("consul"))(t), Args: args, Env: d.env}.Run(t.Context()))(t)
		require.NoError(t, result.Err())
		return result.Stdout
	}
	assert.Regexp(t, `Flags +12345\n(?s).*Value +20\n`, cli("kv", "get", "-detailed", "orders/pool-size"))
	assert.Regexp(t, `orders-db +primary`, cli("catalog", "services", "-tags"))
	assert.Contains(t, cli("acl", "policy", "read", "-name", "orders-reader"), `key_prefix "orders/" { policy = "read" }`)
	assert.Contains(t, cli("acl", "role", "read", "-name", "reporting"), "orders-reader")

	tokens, _, err := d.api.ACL().TokenList(nil)
	require.NoError(t, err)
	var secret string
	for _, token := range tokens {
		if len(token.Roles) == 1 && token.Roles[0].Name == "reporting" {
			secret = token.SecretID
		}
	}
	require.NotEmpty(t, secret)
	assert.NotContains(t, output, secret)
	reporter := harness.Must(consul.ClientFor(secret))(t)
	_, _, err = reporter.KV().Get("orders/pool-size", nil)
	assert.NoError(t, err)
	_, err = reporter.KV().Put(&api.KVPair{Key: "orders/pool-size"}, nil)
	assert.ErrorContains(t, err, "Permission denied")

	// DNS answers with the rights of the declared token.
	harness.Must(d.api.Agent().UpdateDefaultACLToken(secret, nil))(t)
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, harness.Addr(dnsPort))
	}}
	for _, name := range []string{"orders-db.service.consul.", "primary.orders-db.service.consul.", "orders-db-primary.query.consul."} {
		assert.Equal(t, []string{"127.0.0.1"}, harness.Must(resolver.LookupHost(t.Context(), name))(t), name)
	}
	_, records, err := resolver.LookupSRV(t.Context(), "", "", "orders-db-primary.query.consul.")
	require.NoError(t, err)
	assert.EqualValues(t, 5432, records[0].Port)
	_, err = resolver.LookupHost(t.Context(), "orders-db-replica.query.consul.")
	assert.Error(t, err, "the template filters by tag")

	reader := d.holding(`acl = "read" key_prefix "" { policy = "read" } node_prefix "" { policy = "read" }
		service_prefix "" { policy = "read" } query_prefix "" { policy = "read" }`)
	applied := consulContents(t, d.api)
	assert.Contains(t, d.apply("--prune"), "No changes: 6 as declared.")
	reader.apply("--prune") // Any write would be refused.
	assert.Equal(t, applied, consulContents(t, d.api))
}
