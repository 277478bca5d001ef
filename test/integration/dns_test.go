package integration

import (
	"fmt"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDNSTokenOnlyReadsAndIsKeptTrue(t *testing.T) {
	plain := newRegistrar(t, "client: {enabled: true}\nauthMethod: {nodeAgents: [{namespace: default, name: dns-agent}]}")
	r, acl, kv := plain.with("client: {enabled: true}\nauthMethod: {nodeAgents: [{namespace: default, name: dns-agent}]}\ndns: {enabled: true}"), plain.consul.Client.ACL(), plain.consul.Client.KV()
	path, shop := r.cluster.DNSTokenPath(), r.optIn("shop", nil)
	operator := r.tokenWith(r.documented("The operator's token") + fmt.Sprintf(`key %q { policy = "write" }`, path))
	r.run("-bootstrap-token-file", savedAs(t, operator.SecretID))
	before := r.objects()
	r.run()
	assert.Equal(t, before, r.objects(), "a second run")

	published := func(as string) (*api.KVPair, error) {
		pair, _, err := kv.Get(path, &api.QueryOptions{Token: as})
		return pair, err
	}
	agent, err := r.login("default", "dns-agent")
	require.NoError(t, err)
	pair, err := published(agent.SecretID)
	require.NoError(t, err)
	app, err := r.login(shop, "web")
	require.NoError(t, err)
	_, err = published(app.SecretID)
	assert.False(t, r.allowed(err), "only node agents read it")

	self := func() (*api.ACLToken, error) {
		token, _, err := acl.TokenReadSelf(&api.QueryOptions{Token: string(pair.Value)})
		return token, err
	}
	token, err := self()
	require.NoError(t, err)
	assert.True(t, r.discovers(token))
	assert.False(t, r.writesService(token, "web") || r.writesNode(token, "any") || r.readsGossipKey(token))

	_, err = acl.TokenDelete(token.AccessorID, nil)
	require.NoError(t, err)
	r.run()
	token, err = self()
	require.NoError(t, err, "running agents hold the old secret")

	token.Policies = []*api.ACLTokenPolicyLink{{Name: "global-management"}}
	answer(acl.TokenUpdate(token, nil))(t)
	_, err = kv.Put(&api.KVPair{Key: path, Value: []byte("edited")}, nil)
	require.NoError(t, err)
	r.run()
	assert.False(t, r.writesNode(token, "any"))
	assert.Equal(t, pair.Value, answer(kv.Get(path, nil))(t).Value)

	for _, undo := range []func(){func() { plain.run() }, func() { r.run("-remove") }} {
		r.run()
		pair = answer(kv.Get(path, nil))(t)
		undo()
		_, err = self()
		require.ErrorContains(t, err, "ACL not found")
		assert.Nil(t, answer(kv.Get(path, nil))(t))
		assert.Nil(t, answer(acl.RoleReadByName(string(r.cluster)+"_dns", nil))(t))
	}
}
