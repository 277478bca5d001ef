package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// forEachType runs a test against both types of method, which must grant the same.
func forEachType(t *testing.T, test func(t *testing.T, r *registrar, overlay string, login func(namespace, account string) (*api.ACLToken, error))) {
	t.Helper()
	for kind, method := range map[string]func(contract.Cluster) string{
		"kubernetes": contract.Cluster.KubernetesMethod, "jwt": contract.Cluster.JWTMethod,
	} {
		t.Run(kind, func(t *testing.T) {
			overlay := "authMethod: {type: " + kind + "}"
			r := newRegistrar(t, overlay)
			test(t, r, overlay, func(namespace, account string) (*api.ACLToken, error) {
				return r.loginTo(method(r.cluster), namespace, account)
			})
		})
	}
}

func TestWhoMayDoWhat(t *testing.T) {
	forEachType(t, func(t *testing.T, r *registrar, _ string, login func(namespace, account string) (*api.ACLToken, error)) {
		dev := r.optIn(uniqueName("dev"), nil)
		shopDev, outside, system := r.optIn("shop-"+dev, nil), r.unlabelled(uniqueName("outside")), r.unlabelled(uniqueName("system"))
		r.run("-node-agent", system+"/client.agent")

		for _, stranger := range [][2]string{{outside, "web"}, {outside, "client.agent"}, {system, "web"}} {
			_, err := login(stranger[0], stranger[1])
			require.ErrorContains(t, err, "Permission denied", stranger)
		}

		web := harness.Must(login(dev, "web"))(t)
		assert.True(t, r.writesService(web, "web-"+dev))
		assert.True(t, r.writesNode(web, r.cluster.NodeName(dev, "web-0")))
		assert.True(t, r.readsGossipKey(web))
		assert.True(t, r.discovers(web))
		for _, service := range []string{"web", "api-" + dev, "web-" + shopDev} {
			assert.False(t, r.writesService(web, service), service)
		}
		for _, node := range []string{"worker-1", "server-0", r.cluster.NodeName(shopDev, "web-0"), contract.Cluster("other").NodeName(dev, "web-0")} {
			assert.False(t, r.writesNode(web, node), node)
		}
		_, err := r.consul.Client.KV().Put(&api.KVPair{Key: r.cluster.GossipKeyPath()}, &api.WriteOptions{Token: web.SecretID})
		assert.False(t, r.allowed(err))

		assert.False(t, r.writesService(harness.Must(login(dev, "web-shop"))(t), "web-"+shopDev))
		assert.True(t, r.writesService(harness.Must(login(shopDev, "web"))(t), "web-"+shopDev))

		dotted := harness.Must(login(dev, "web.v2"))(t)
		assert.Empty(t, dotted.ServiceIdentities)
		assert.True(t, r.discovers(dotted))

		agent := harness.Must(login(system, "client.agent"))(t)
		assert.True(t, r.writesNode(agent, "worker-1.example.com"))
		assert.True(t, r.readsGossipKey(agent))
		assert.True(t, r.discovers(agent))
		assert.False(t, r.writesNode(agent, "server-0"))
		assert.False(t, r.writesService(agent, "web-"+dev))
	})
}

func TestNamespaceAnnotationsChangeTheGrant(t *testing.T) {
	forEachType(t, func(t *testing.T, r *registrar, overlay string, login func(namespace, account string) (*api.ACLToken, error)) {
		acl, role := r.consul.Client.ACL(), uniqueName("billing-role")
		answer(acl.RoleCreate(&api.ACLRole{Name: role, ServiceIdentities: []*api.ACLServiceIdentity{{ServiceName: "billing"}}}, nil))(t)
		annotated := func(key, value string) string { return r.optIn(uniqueName("ns"), map[string]string{key: value}) }
		plain := r.optIn(uniqueName("ns"), nil)
		bare, suffixed := annotated(contract.BareServiceNamesAnnotation, " True "), annotated(contract.BareServiceNamesAnnotation, "false")
		noAgents, withRoles := annotated(contract.AgentsAnnotation, "false"), annotated(contract.RolesAnnotation, "absent, "+role)
		web := func(namespace string) *api.ACLToken { return harness.Must(login(namespace, "web"))(t) }
		assert.Contains(t, harness.Run(t, "server-acl-init", r.args()...).Output, "asks for the role absent")

		token := web(bare)
		assert.True(t, r.writesService(token, "web"))
		assert.False(t, r.writesService(token, "web-"+bare))
		assert.Empty(t, harness.Must(login(bare, "consul"))(t).ServiceIdentities)

		token = web(noAgents)
		assert.True(t, r.writesService(token, "web-"+noAgents))
		assert.False(t, r.readsGossipKey(token))
		assert.False(t, r.writesNode(token, r.cluster.NodeName(noAgents, "web-0")))
		assert.Equal(t, r.cluster.NamespaceRole(noAgents), token.Roles[0].Name)

		assert.True(t, r.writesService(web(withRoles), "billing"))
		running := web(plain)
		assert.False(t, r.writesService(running, "billing"))

		r.patchNamespace(plain, "annotations", contract.AgentsAnnotation, "false")
		r.patchNamespace(withRoles, "annotations", contract.RolesAnnotation, "")
		r.with(overlay, `authMethod: {bareServiceNames: true}`).run()
		assert.False(t, r.readsGossipKey(running), "a token that exists loses the key too")
		assert.False(t, r.writesService(web(withRoles), "billing"))
		assert.True(t, r.writesService(web(plain), "web"))
		assert.False(t, r.writesService(web(suffixed), "web"))
	})
}

func TestMalformedAnnotationWidensNothingAndStopsNoOtherNamespace(t *testing.T) {
	r := newRegistrar(t, `authMethod: {bareServiceNames: true}`)
	good := r.optIn(uniqueName("shop"), nil)
	broken := r.optIn(uniqueName("broken"), map[string]string{
		contract.AgentsAnnotation: "flase", contract.BareServiceNamesAnnotation: "no",
		contract.RolesAnnotation: r.cluster.ClientRole() + `,${serviceaccount.name}`, contract.Prefix + "role": "x",
	})
	borrower := r.optIn(uniqueName("borrower"), map[string]string{contract.RolesAnnotation: strings.ToUpper(r.cluster.NamespaceRole(good))})
	result := harness.Run(t, "server-acl-init", r.args()...)
	require.NoError(t, result.Err())
	for _, key := range []string{"agents is", "bare-service-names is", "roles holds", "role means nothing"} {
		assert.Contains(t, result.Output, fmt.Sprintf("namespace %s: the annotation legate.consul/%s", broken, key))
	}

	token := harness.Must(r.login(broken, "web"))(t)
	assert.Len(t, token.Roles, 1)
	assert.False(t, r.readsGossipKey(token))
	assert.False(t, r.writesService(token, "web"))
	assert.Len(t, harness.Must(r.login(borrower, "web"))(t).Roles, 1)
	assert.True(t, r.readsGossipKey(harness.Must(r.login(good, "web"))(t)))
}

func TestServiceNameAnnotationStaysInsideItsNamespace(t *testing.T) {
	r := newRegistrar(t)
	dev := r.optIn(uniqueName("dev"), nil)
	r.optIn("shop-"+dev, nil)
	r.run()
	for name, identities := range map[string]int{"cart": 1, "web-shop": 0, "web-SHOP": 0, "": 0, "not a name": 0} {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{
			Name: uniqueName("account"), Annotations: map[string]string{"consul.hashicorp.com/service-name": name},
		}}
		harness.Must(r.kube.Client.CoreV1().ServiceAccounts(dev).Create(t.Context(), account, metav1.CreateOptions{}))(t)
		assert.Len(t, harness.Must(r.login(dev, account.Name))(t).ServiceIdentities, identities, name)
	}
}

func TestLongestNamesFitConsulsLimits(t *testing.T) {
	r := newRegistrar(t)
	r.cluster += contract.Cluster(strings.Repeat("c", 63-len(r.cluster)))
	namespace, account := r.optIn((uniqueName("long") + strings.Repeat("n", 63))[:63], nil), strings.Repeat("a", 253)
	r = r.with()
	r.run("-node-agent", "default/"+account)
	assert.True(t, r.readsGossipKey(harness.Must(r.login(namespace, "web"))(t)))
	assert.True(t, r.writesNode(harness.Must(r.login("default", account))(t), "worker-1"))
}
