//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// rotation is an install whose credentials all stand in one Secret, against a server that demands client certificates.
type rotation struct {
	secret   map[string]string
	operator *api.ACLToken
	oldCA    *harness.CA
	newCA    *harness.CA
	// resident runs from before the first rotation.
	resident *corev1.Pod
	ns       namespace
}

func TestRotationsFailNoPod(t *testing.T) {
	t.Cleanup(func() {
		require.NoError(t, uninstall(context.Background()))
		consul = harness.Must(startConsul(context.Background()))(t)
	})
	r := &rotation{oldCA: consul.ca, newCA: harness.Must(harness.NewCA("Consul's next"))(t), operator: newOperatorToken(t)}
	pair := harness.Must(r.oldCA.Issue("client.test"))(t)
	r.secret = map[string]string{
		"ca.crt": string(r.oldCA.PEM), "token": r.operator.SecretID, "gossip-key": consul.gossipKey, "tls.crt": string(pair.Cert), "tls.key": string(pair.Key),
	}
	r.reloadServer(t, r.oldCA, r.oldCA, r.newCA)
	putSecret(t, "rotating", r.secret)
	settings := []string{"gossipEncryption.rotation.enabled=true", "gossipEncryption.rotation.overlap=12s"}
	for _, credential := range []string{"tls.caCert", "tls.clientCert", "tls.clientKey", "acls.bootstrapToken", "gossipEncryption"} {
		settings = append(settings, credential+".secretName=rotating")
	}
	install(t, "--set", "global."+strings.Join(settings, ",global.")+",serverACLInit.extraArgs={-interval=2s}")
	r.ns = newNamespace(t, contract.InjectSidecar)
	r.resident = r.ns.start(newPod("resident"))

	for _, step := range []struct {
		name   string
		rotate func(*testing.T)
	}{{"OperatorsToken", r.token}, {"GossipKey", r.gossipKey}, {"CA", r.ca}, {"ClientCertificate", r.clientCertificate}} {
		if !t.Run(step.name, func(t *testing.T) { whileSidecarsStart(t, step.rotate) }) {
			return
		}
	}
}

// newOperatorToken has exactly the rights that the docs give.
func newOperatorToken(t *testing.T) *api.ACLToken {
	t.Helper()
	var rules strings.Builder
	for _, page := range []string{"auth-method.md", "dns.md", "rotation.md"} {
		text := string(harness.Must(os.ReadFile(filepath.Join(root, "docs", page)))(t))
		block := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindStringSubmatch(text)
		require.NotNil(t, block, page)
		rules.WriteString(strings.ReplaceAll(block[1], "NAME", string(clusterName)))
	}
	policy, _, err := consul.ACL().PolicyCreate(&api.ACLPolicy{Name: "operator-" + rand.Text(), Rules: rules.String()}, nil)
	require.NoError(t, err)
	token, _, err := consul.ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	require.NoError(t, err)
	return token
}

// whileSidecarsStart runs one pod after another. Each must log in and join at its first try.
func whileSidecarsStart(t *testing.T, rotate func(*testing.T)) {
	t.Helper()
	ns := newNamespace(t, contract.InjectSidecar)
	var stop atomic.Bool
	done := make(chan error)
	go func() {
		var err error
		// One more begins after the rotation has ended.
		for started, last := 0, false; err == nil && !last; started++ {
			last = stop.Load()
			if err = ns.runOnce(t.Context(), fmt.Sprint("job-", started)); last {
				t.Logf("%d pods started", started+1)
			}
		}
		done <- err
	}()
	defer func() {
		stop.Store(true)
		assert.NoError(t, <-done)
	}()
	rotate(t)
}

func (ns namespace) runOnce(ctx context.Context, name string) error {
	spec := newPod(name, shell("app", "consul catalog datacenters"))
	spec.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod, err := ns.pods().Create(ctx, spec, metav1.CreateOptions{})
	if err == nil {
		err = harness.Await(ctx, name+" to end", func(ctx context.Context) (err error) {
			pod, err = ns.pods().Get(ctx, name, metav1.GetOptions{})
			return errors.Join(err, expect(pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed, "it is %s", pod.Status.Phase))
		})
	}
	if err != nil {
		return err
	}
	restarted := slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 })
	return expect(pod.Status.Phase == corev1.PodSucceeded && !restarted, "%s is %s: %+v", name, pod.Status.Phase, pod.Status.InitContainerStatuses)
}

// nudge has the kubelet refresh the volumes of a namespace's pods now, and not within a minute.
func nudge(ctx context.Context, cluster *kube, namespace string) error {
	pods := cluster.CoreV1().Pods(namespace)
	list, err := pods.List(ctx, metav1.ListOptions{})
	for _, pod := range list.Items {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"example.test/nudge": "%d"}}}`, time.Now().Unix()/2)
		_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}) // It may be gone.
	}
	return err
}

// change edits the one Secret, and waits for its effect.
func (r *rotation) change(t *testing.T, data map[string]string, effect string, check func(context.Context) error) {
	t.Helper()
	maps.Copy(r.secret, data)
	putSecret(t, "rotating", r.secret)
	await(t, effect, func(ctx context.Context) error { return errors.Join(nudge(ctx, clients, releaseNamespace), check(ctx)) })
}

// reloadServer gives the server a certificate from issuer, and has it demand one from any of the trusted.
func (r *rotation) reloadServer(t *testing.T, issuer *harness.CA, trusted ...*harness.CA) {
	t.Helper()
	secrets := servers.CoreV1().Secrets(metav1.NamespaceDefault)
	secret := harness.Must(secrets.Get(t.Context(), serverPod, metav1.GetOptions{}))(t)
	pair, stamp := harness.Must(issuer.Issue("server.dc1.consul", consul.ip, "127.0.0.1"))(t), rand.Text()
	secret.Data["tls.crt"], secret.Data["tls.key"], secret.Data["ca.crt"], secret.Data["stamp"] = pair.Cert, pair.Key, nil, []byte(stamp)
	for _, ca := range trusted {
		secret.Data["ca.crt"] = append(secret.Data["ca.crt"], ca.PEM...)
	}
	secret.Data["verify.json"] = []byte(`{"tls": {"https": {"verify_incoming": true}}}`)
	harness.Must(secrets.Update(t.Context(), secret, metav1.UpdateOptions{}))(t)
	await(t, "the server's new files", func(ctx context.Context) error {
		_, err := consul.sh(ctx, "grep -q "+stamp+" /consul/server/stamp")
		return errors.Join(nudge(ctx, servers, metav1.NamespaceDefault), err)
	})
	require.NoError(t, consul.Agent().Reload())

	connect := func(pair harness.KeyPair) (*api.Client, error) {
		client, err := api.NewClient(&api.Config{Address: consul.address, Scheme: "https", Token: consul.token,
			TLSConfig: api.TLSConfig{CAPem: issuer.PEM, CertPEM: pair.Cert, KeyPEM: pair.Key}})
		if err == nil {
			_, err = client.Status().Leader()
		}
		return client, err
	}
	consul.Client = harness.Must(connect(harness.Must(r.newCA.Issue("tests.test"))(t)))(t)
	_, err := connect(harness.KeyPair{})
	require.Error(t, err, "the server must demand a certificate")
}

func (r *rotation) token(t *testing.T) {
	before := release(t).awaitReady(component("server-acl-init"), 1)[0]
	harness.Must(consul.ACL().TokenDelete(r.operator.AccessorID, nil))(t)
	fresh := newNamespace(t, contract.InjectEnabled)
	r.change(t, map[string]string{"token": newOperatorToken(t).SecretID}, "a new namespace's grant", func(context.Context) error {
		role, _, err := consul.ACL().RoleReadByName(clusterName.NamespaceRole(fresh.name), nil)
		return errors.Join(err, expect(role != nil, "it has none"))
	})
	after := release(t).awaitReady(component("server-acl-init"), 1)[0]
	assert.Equal(t, before.UID, after.UID)
	assert.Zero(t, after.Status.ContainerStatuses[0].RestartCount)
}

func (r *rotation) gossipKey(t *testing.T) {
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])
	r.change(t, map[string]string{"gossip-key": key}, "the rotation to end", func(context.Context) error {
		published, _, err := consul.KV().Get(clusterName.GossipKeyPath(), nil)
		return errors.Join(err, expect(published != nil && string(published.Value) == key, "it has not"))
	})
	await(t, "every member to hold the new key alone", func(context.Context) error {
		rings, err := consul.Operator().KeyringList(nil)
		for _, ring := range rings {
			err = errors.Join(err, expect(len(ring.Keys) == 1 && ring.Keys[key] == ring.NumNodes && ring.NumNodes >= 3, "%d members hold %d keys", ring.NumNodes, len(ring.Keys)))
		}
		return err
	})
	consul.awaitAgent(t, agentName(r.resident))
	consul.awaitAgent(t, clients.mainNode())
}

func (r *rotation) ca(t *testing.T) {
	r.change(t, map[string]string{"ca.crt": string(r.oldCA.PEM) + string(r.newCA.PEM)}, "both replicas to inject both CAs", func(ctx context.Context) error {
		for _, replica := range webhookPods(t) {
			if log, err := release(t).logOf(replica, replica.Spec.Containers[0].Name)(ctx); err != nil || !strings.Contains(log, "CA changed") {
				return errors.Join(err, errors.New(replica.Name+" has not reloaded"))
			}
		}
		return nil
	})
	doctor, agent := newDoctorPod(t), nodeAgentPod(t)
	report, _ := doctor.run(t, "--timeout", "5s")
	assert.Contains(t, report, r.ns.name+"/resident")
	assert.Contains(t, report, releaseNamespace+"/"+agent.Name)

	require.NoError(t, r.ns.pods().Delete(t.Context(), r.resident.Name, metav1.DeleteOptions{}))
	require.NoError(t, release(t).pods().Delete(t.Context(), agent.Name, metav1.DeleteOptions{}))
	r.resident = r.ns.start(newPod("second"))
	awaitSuccessor(t, agent)
	// A pod that started just before the change may still be running, and is rightly listed.
	await(t, "doctor to list no pod", func(context.Context) error {
		report, _ := doctor.run(t, "--timeout", "5s")
		return expect(strings.Contains(report, "every running pod has the bundle's 2 CAs"), "it says:\n%s", report)
	})

	r.reloadServer(t, r.newCA, r.oldCA, r.newCA)
	r.change(t, map[string]string{"ca.crt": string(r.newCA.PEM)}, "a pod with the new CA alone", func(ctx context.Context) error {
		pod, err := r.ns.pods().Create(ctx, newPod("probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return errors.Join(err, expect(err != nil || slices.Contains(pod.Spec.InitContainers[0].Env,
			corev1.EnvVar{Name: contract.EnvCACert, Value: string(r.newCA.PEM)}), "it has another"))
	})
	r.ns.sh(r.resident, "consul catalog datacenters")
}

func (r *rotation) clientCertificate(t *testing.T) {
	pair := harness.Must(r.newCA.Issue("client.test"))(t)
	r.change(t, map[string]string{"tls.crt": string(pair.Cert), "tls.key": string(pair.Key)}, "every copy", func(ctx context.Context) error {
		copies, err := clients.CoreV1().Secrets("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + contract.ClientCertSecret})
		for _, secret := range copies.Items {
			err = errors.Join(err, expect(string(secret.Data["tls.crt"]) == string(pair.Cert), "%s has the old one", secret.Namespace))
		}
		return errors.Join(err, expect(len(copies.Items) >= 2, "there are %d", len(copies.Items)))
	})
	// A pod that mounted the old copy a moment ago must be through its login first.
	require.NoError(t, r.ns.runOnce(t.Context(), "between"))
	r.reloadServer(t, r.newCA, r.newCA)
	require.NoError(t, newNamespace(t, contract.InjectSidecar).runOnce(t.Context(), "after"), "server-acl-init has the new one too")
}
