package chart

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

func rulesOn(resource string, rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool { return !slices.Contains(rule.Resources, resource) })
}

func TestServerACLInitBesideTheServersMayReadJustTheSecretsThatItUses(t *testing.T) {
	t.Parallel()
	const named = `
serverACLInit: {enabled: false}
authMethod: {type: jwt, caCert: {secretName: host-ca}}
global:
  tls: {caCert: {secretName: ca}, clientCert: {secretName: cert}, clientKey: {secretName: key}}
  acls: {bootstrapToken: {secretName: token, secretKey: token}}
  gossipEncryption: {secretName: gossip, secretKey: key}`
	for delivery, want := range map[string][]string{
		"kv":     {"host-ca", "ca", "cert", "key", "token", "gossip"},
		"secret": {"host-ca", "ca", "cert", "key", "token"},
	} {
		m := render(t, minimal, named, `global: {gossipEncryption: {delivery: `+delivery+`}}`)
		if rules := rulesOn("secrets", get[rbacv1.Role](m, "Role", "server-acl-init").Rules); assert.Len(t, rules, 1) {
			assert.ElementsMatch(t, want, rules[0].ResourceNames, delivery)
		}
	}
}

func TestServerACLInitMayListPodsOnlyToReap(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]int{``: 1, `serverACLInit: {reaper: {enabled: false}}`: 0, variants["no TLS or ACLs"]: 0} {
		role := get[rbacv1.ClusterRole](render(t, minimal, values), "ClusterRole", "server-acl-init")
		assert.Len(t, rulesOn("pods", role.Rules), want, values)
	}
}

func TestServerACLInitStopsBeforeACopyWithOtherValuesStarts(t *testing.T) {
	t.Parallel()
	deployment := get[appsv1.Deployment](render(t, minimal), "Deployment", "server-acl-init")
	assert.Equal(t, appsv1.RecreateDeploymentStrategyType, deployment.Spec.Strategy.Type)
}
