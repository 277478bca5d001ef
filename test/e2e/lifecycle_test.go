//go:build e2e

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// The node takes a webhook replica and a pod with it. Until Kubernetes notices,
// the API server still calls the dead replica, which no webhook can prevent.
func lostNodeLeavesAWorkingWebhookAndNoTokens(t *testing.T) {
	needSpareNode(t)
	survivor := spreadReplicas(t)
	ns := newNamespace(t, contract.InjectEnabled)
	doomed := newPod("doomed")
	moveToSpareNode(&doomed.Spec)
	ns.create(newPod("bystander"))
	doomed = ns.start(doomed)
	bystander := ns.awaitPod("bystander", "ready", isReady)
	consul.onlyTokenOf(t, doomed)

	require.NoError(t, clients.StopNode(t.Context(), clients.spareNode()))
	awaitOnlyEndpoint(t, survivor)
	consul.onlyTokenOf(t, doomed) // A silent node may only be cut off, so its pods keep their tokens.

	// A cloud's controller deletes the Node, and Kubernetes then deletes its pods.
	require.NoError(t, clients.CoreV1().Nodes().Delete(t.Context(), clients.spareNode(), metav1.DeleteOptions{}))
	clearedCABundleIsRestored(t)
	whileCreatingPods(t, func() {})
	consul.awaitReaped(t, doomed)
	ns.requireWorkingToken(bystander, "app")
}

func awaitOnlyEndpoint(t *testing.T, replica *corev1.Pod) {
	t.Helper()
	await(t, "Kubernetes to stop calling the lost replica", func(ctx context.Context) error {
		slices, err := clients.DiscoveryV1().EndpointSlices(releaseNamespace).List(ctx,
			metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + webhookName})
		var ready []string
		for _, slice := range slices.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					ready = append(ready, endpoint.TargetRef.Name)
				}
			}
		}
		return errors.Join(err, expect(len(ready) == 1 && ready[0] == replica.Name, "these are ready: %v", ready))
	})
}

func uninstallBlocksNothingAndRemoveTakesOnlyWhatIsOurs(t *testing.T) {
	// Someone else's, under names that begin as ours do.
	neighbour := string(clusterName) + "0-client-acl-role"
	policy, _, err := consul.ACL().PolicyCreate(&api.ACLPolicy{Name: neighbour}, nil)
	require.NoError(t, err)
	role, _, err := consul.ACL().RoleCreate(&api.ACLRole{Name: neighbour}, nil)
	require.NoError(t, err)
	key := (clusterName + "0").GossipKeyPath()
	harness.Must(consul.KV().Put(&api.KVPair{Key: key}, nil))(t)

	ns := newNamespace(t, contract.InjectEnabled)
	running := ns.start(newPod("running"))
	require.NoError(t, uninstall(t.Context()))

	assert.False(t, isInjected(ns.start(newPod("after"))))
	assert.Empty(t, harness.Must(clients.kubectl(t.Context(), "get", "--all-namespaces", "-o", "name", "--selector", "app.kubernetes.io/name=legate",
		"mutatingwebhookconfigurations,clusterroles,clusterrolebindings,deployments,daemonsets,services,secrets,configmaps"))(t))
	consul.onlyTokenOf(t, running)

	removeFromConsul(t)
	assert.ElementsMatch(t, []string{"policy " + neighbour, "role " + neighbour, "key " + key}, consulContents(t))
	harness.Must(consul.ACL().PolicyDelete(policy.ID, nil))(t)
	harness.Must(consul.ACL().RoleDelete(role.ID, nil))(t)
	harness.Must(consul.KV().Delete(key, nil))(t)
}

// removeFromConsul runs server-acl-init -remove as an operator would, from outside both clusters.
func removeFromConsul(t *testing.T) {
	t.Helper()
	ca, token := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "token")
	require.NoError(t, errors.Join(os.WriteFile(ca, consul.ca.PEM, 0o600), os.WriteFile(token, []byte(consul.token), 0o600)))
	require.NoError(t, harness.Run(t, "server-acl-init", "-remove", "-kubeconfig", clients.Kubeconfig(),
		"-k8s-namespace", releaseNamespace, "-resource-prefix", string(clusterName),
		"-server-address", consul.address, "-use-https", "-consul-ca-cert", ca, "-bootstrap-token-file", token).Err())
}

// consulContents lists the ACL objects and keys that a new Consul does not have.
func consulContents(t *testing.T) (contents []string) {
	t.Helper()
	methods, _, methodsErr := consul.ACL().AuthMethodList(nil)
	policies, _, policiesErr := consul.ACL().PolicyList(nil)
	roles, _, rolesErr := consul.ACL().RoleList(nil)
	tokens, _, tokensErr := consul.ACL().TokenList(nil)
	keys, _, keysErr := consul.KV().Keys("", "", nil)
	require.NoError(t, errors.Join(methodsErr, policiesErr, rolesErr, tokensErr, keysErr))
	for _, method := range methods {
		contents = append(contents, "method "+method.Name)
	}
	for _, policy := range policies {
		if policy.Name != "global-management" && policy.Name != "builtin/global-read-only" {
			contents = append(contents, "policy "+policy.Name)
		}
	}
	for _, role := range roles {
		contents = append(contents, "role "+role.Name)
	}
	for _, token := range tokens {
		if token.AuthMethod != "" {
			contents = append(contents, "token "+token.Description)
		}
	}
	for _, key := range keys {
		contents = append(contents, "key "+key)
	}
	return contents
}

// cutOffTheAPIServer stops the Consul server from calling the client cluster's API server.
func cutOffTheAPIServer(t *testing.T) {
	t.Helper()
	apiServer := harness.Must(clients.nodeIP(t.Context(), clients.mainNode()))(t)
	connect := "nc -w 5 " + apiServer + " 6443 </dev/null"
	harness.Must(consul.sh(t.Context(), connect))(t)

	iptables := func(verb string) {
		harness.Must(servers.On(context.Background(), servers.mainNode(),
			"iptables", "-w", verb, "FORWARD", "-d", apiServer, "-p", "tcp", "--dport", "6443", "-j", "REJECT"))(t)
	}
	iptables("-I")
	t.Cleanup(func() { iptables("-D") })
	_, err := consul.sh(t.Context(), connect)
	require.ErrorContains(t, err, "refused")
}

func podLogsInByJWT(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	pod := ns.start(newPod("app"))

	ns.requireWorkingToken(pod, "app")
	assert.Equal(t, clusterName.JWTMethod(), consul.onlyTokenOf(t, pod).AuthMethod)
	ns.forceDelete(pod)
	consul.awaitReaped(t, pod)
}
