//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/migrate"
	"github.com/legate-k8s/legate/test/e2e/cluster"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	theirRelease = "consul"
	theirAgents  = "chart=consul-helm"
	theirValues  = `
global:
  name: %s
  enabled: false
  image: %s
  imageK8S: %s
  tls: {enabled: true, caCert: {secretName: consul}}
  acls: {manageSystemACLs: true, bootstrapToken: {secretName: consul, secretKey: token}}
  gossipEncryption: {secretName: consul, secretKey: gossip-key}
externalServers: {enabled: true, hosts: [%[4]q]}
client:
  enabled: %[6]t
  exposeGossipPorts: true
  join: ["%[4]s:%[5]d"]
  tolerations: "[{operator: Exists}]"
dns: {enabled: true}

# These two are legate's, and pass through: a reaper that would be caught, and quick rollouts.
serverACLInit: {reaper: {gracePeriod: 2s}}
webhook: {replicas: 1, shutdownDelay: 1s}
`
)

// legacy is a cluster that runs the stand-in for consul-k8s.
type legacy struct {
	harness.ConsulK8s
	t                 *testing.T
	kube              *kube
	namespace, values string
}

func installLegacy(t *testing.T, k *kube, namespace string, name contract.Cluster, policy string) *legacy {
	t.Helper()
	l := &legacy{t: t, kube: k, namespace: namespace, values: filepath.Join(t.TempDir(), "values.yaml")}
	values := fmt.Appendf(nil, theirValues, name, consulImage, config.Default().Init.Image, consul.ip, serverGossipPort, k == clients)
	require.NoError(t, os.WriteFile(l.values, values, 0o600))
	l.ConsulK8s = harness.ConsulK8s{Name: name, Policy: policy, Host: "https://" + harness.Must(k.nodeIP(t.Context(), k.mainNode()))(t) + ":6443"}
	t.Cleanup(l.remove)
	require.NoError(t, l.helm(t.Context(), "install", theirRelease, filepath.Join("testdata", "handover"), "-f", l.values))
	l.readReviewer()
	require.NoError(t, l.Register(consul.Client))
	return l
}

func (l *legacy) readReviewer() {
	l.t.Helper()
	await(l.t, "the reviewer's token", func(ctx context.Context) error {
		secret, err := l.kube.CoreV1().Secrets(l.namespace).Get(ctx, string(l.Name)+"-auth-method", metav1.GetOptions{})
		if err != nil {
			return err
		}
		l.ReviewerToken, l.CACert = string(secret.Data["token"]), string(secret.Data["ca.crt"])
		return expect(l.ReviewerToken != "", "the Secret is empty")
	})
}

func (l *legacy) helm(ctx context.Context, args ...string) error {
	_, err := cluster.Run(ctx, "helm", append(args, "--kubeconfig", l.kube.Kubeconfig(), "--namespace", l.namespace)...)
	return err
}

// remove also clears up after a handover that failed half-way.
func (l *legacy) remove() {
	ctx, acl := context.Background(), consul.ACL()
	err := errors.Join(l.helm(ctx, "uninstall", releaseName, "--ignore-not-found"), l.helm(ctx, "uninstall", theirRelease, "--ignore-not-found"))
	_, unlabelled := l.kube.kubectl(ctx, "label", "nodes", "--all", migrate.NodeLabel+"-")
	_, deleted := acl.AuthMethodDelete(l.Name.KubernetesMethod(), nil)
	if role, _, _ := acl.RoleReadByName(l.Name.ClientRole(), nil); role != nil {
		harness.Must(acl.RoleDelete(role.ID, nil))(l.t)
	}
	assert.NoError(l.t, errors.Join(err, unlabelled, deleted))
}

// login is as an agent of 0.49's, which names no pod.
func (l *legacy) login() *api.ACLToken {
	l.t.Helper()
	bearer := harness.Must(l.kube.kubectl(l.t.Context(), "create", "token", string(l.Name)+"-client", "-n", l.namespace))(l.t)
	token, _, err := consul.ACL().Login(&api.ACLLoginParams{
		AuthMethod: l.Name.KubernetesMethod(), BearerToken: bearer, Meta: map[string]string{contract.MetaComponent: "client"},
	}, nil)
	require.NoError(l.t, err)
	return token
}

func (l *legacy) described() string { return harness.Must(l.Describe(consul.Client))(l.t) }

func requireDiscovers(t *testing.T, tokens ...*api.ACLToken) {
	t.Helper()
	for _, token := range tokens {
		found, _, err := consul.Catalog().Service("consul", "", &api.QueryOptions{Token: token.SecretID})
		require.NoError(t, err)
		require.NotEmpty(t, found)
	}
}

// awaitAgentsOf waits until each of these pods is its node's agent in the catalog, which takes a token that works.
func awaitAgentsOf(ns namespace, selector string, count int) (uids []string) {
	ns.Helper()
	for _, pod := range ns.awaitReady(selector, count) {
		uids = append(uids, string(pod.UID))
		member := consul.awaitAgent(ns, pod.Spec.NodeName)
		await(ns, "the catalog to have the ID of "+pod.Name, func(context.Context) error {
			node, _, err := consul.Catalog().Node(member.Name, nil)
			return errors.Join(err, expect(node != nil && node.Node.ID == member.Tags["id"], "it has another"))
		})
	}
	return uids
}

func TestConsulK8sIsHandedOverAndBackByThePrintedSteps(t *testing.T) {
	require.NoError(t, uninstall(t.Context())) // Its agent holds the ports.
	needSpareNode(t)
	ns := newNamespace(t, "")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "consul"}, StringData: map[string]string{
		"tls.crt": string(consul.ca.PEM), "token": consul.token, "gossip-key": consul.gossipKey,
	}}
	harness.Must(clients.CoreV1().Secrets(ns.name).Create(t.Context(), secret, metav1.CreateOptions{}))(t)
	shared, _, err := consul.ACL().PolicyCreate(&api.ACLPolicy{
		Name: "client-policy", Rules: `node_prefix "" { policy = "write" } service_prefix "" { policy = "read" }`,
	}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { harness.Must(consul.ACL().PolicyDelete(shared.ID, nil))(t) })

	first, second := installLegacy(t, clients, ns.name, "first", shared.Name), installLegacy(t, servers, metav1.NamespaceDefault, "second", shared.Name)
	t.Cleanup(func() {
		if t.Failed() {
			ns.dump(context.Background())
		}
	})
	o := newOperator(t, first.values, theirRelease, ns.name)
	require.Len(t, o.steps, 6)
	theirs := awaitAgentsOf(ns, theirAgents, 2)
	earlier, neighbours := first.login(), second.login()
	firstBefore, secondBefore := first.described(), second.described()
	address := harness.Must(clients.CoreV1().Services(ns.name).Get(t.Context(), "first-dns", metav1.GetOptions{}))(t).Spec.ClusterIP
	resolves := func() {
		t.Helper()
		pod := ns.awaitReady(component("client"), 2)[0]
		await(t, "an answer at the old DNS address", func(context.Context) error {
			answer, err := ns.try(pod, "consul", "nslookup -type=A consul.service.consul. "+address)
			return errors.Join(err, expect(strings.Contains(answer, consul.ip), "the answer is %q", answer))
		})
	}

	o.do(1)
	o.do(2)
	o.do(3)
	assert.ElementsMatch(t, theirs, awaitAgentsOf(ns, theirAgents, 2), "an agent restarted")
	o.do(4)
	awaitAgentsOf(ns, component("client"), 1)
	refusal, err := o.try(o.steps[4].forward)
	require.Error(t, err)
	assert.Contains(t, refusal, "Hand over their nodes first")

	// The agent that is left can restart, with a new login.
	require.NoError(t, ns.pods().Delete(t.Context(), ns.awaitReady(theirAgents, 1)[0].Name, metav1.DeleteOptions{}))
	awaitAgentsOf(ns, theirAgents, 1)
	o.do(4)
	ours := awaitAgentsOf(ns, component("client"), 2)
	resolves()
	o.do(5)
	resolves()
	requireDiscovers(t, earlier, neighbours, second.login())
	o.do(6)
	assert.ElementsMatch(t, ours, awaitAgentsOf(ns, component("client"), 2), "an agent restarted")
	await(t, "the token that names no pod to be reaped", func(context.Context) error {
		_, _, err := consul.ACL().TokenReadSelf(&api.QueryOptions{Token: earlier.SecretID})
		return expect(err != nil && strings.Contains(err.Error(), "ACL not found"), "it is there (%v)", err)
	})

	o.undo(6)
	o.undo(5)
	first.readReviewer()
	meanwhile := first.login()
	o.undo(4)
	o.undo(4)
	o.undo(3)
	o.undo(2)
	o.undo(1)
	awaitAgentsOf(ns, theirAgents, 2)
	assert.Equal(t, firstBefore, first.described())
	assert.Equal(t, secondBefore, second.described())
	requireDiscovers(t, meanwhile, first.login(), neighbours, second.login())
	after, _, err := consul.ACL().PolicyRead(shared.ID, nil)
	require.NoError(t, err)
	assert.Equal(t, shared, after)
	for _, item := range consulContents(t) {
		assert.NotRegexp(t, `^\w+ (first_|legate/first/)`, item)
	}
}
