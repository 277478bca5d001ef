//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	// moving names three servers of this test's own, and all that they need. They
	// advertise their pods' addresses, so each replacement has a new one.
	moving = "moving"
	// movingData is in a directory that every provider keeps apart for each node.
	movingData = "/var/lib/kubelet/" + moving
	// recovery is how long running agents may take, once the servers have a leader.
	recovery = time.Minute
)

func TestAgentsAndLoginsSurviveEveryServerMovingOnlyWithTheController(t *testing.T) {
	prepareMovingServers(t)
	addresses := replaceMovingServers(t, nil)
	routeTo(t, addresses[0])
	putSecret(t, moving, map[string]string{"kubeconfig": movingKubeconfig(t)})
	install(t, "--set", fmt.Sprintf("global.name=%s,client.join=null,discovery.gossipPort=%d", moving, serverGossipPort),
		"--set", "externalServers.hosts={provider=k8s kubeconfig=/etc/servers/kubeconfig label=app="+moving+"}",
		"--set-json", `controllerManager.volumes=[{"name": "servers", "secret": {"secretName": "`+moving+`"}}]`,
		"--set-json", `controllerManager.volumeMounts=[{"name": "servers", "mountPath": "/etc/servers"}]`)

	ns := newNamespace(t, contract.InjectEnabled)
	withSidecar := newPod("with-sidecar")
	withSidecar.Labels[contract.InjectLabel] = contract.InjectSidecar
	// The first reaches Consul through the node's agent.
	running := []*corev1.Pod{ns.start(newPod("plain")), ns.start(withSidecar)}
	for _, pod := range append(running, nodeAgentPod(t)) {
		assert.NotContains(t, pod.Spec.String(), "provider=")
	}
	rpc := func(pod *corev1.Pod) error {
		_, err := ns.try(pod, "app", "timeout 20 "+readOwnToken)
		return err
	}
	allAnswer := func(context.Context) error { return errors.Join(rpc(running[0]), rpc(running[1])) }
	await(t, "the agents to answer", allAnswer)
	restarts := func() [2]int32 {
		sidecar := ns.awaitPod(withSidecar.Name, "there", func(*corev1.Pod) bool { return true })
		return [2]int32{nodeAgentPod(t).Status.ContainerStatuses[0].RestartCount, sidecar.Status.InitContainerStatuses[1].RestartCount}
	}
	before := restarts()

	addresses = replaceMovingServers(t, addresses)
	elected := time.Now()
	newcomer := ns.create(newPod("newcomer"))
	await(t, "the agents to answer again", allAnswer)
	took := time.Since(elected)
	t.Logf("the agents answered %s after the new servers had a leader", took.Round(time.Second))
	assert.Less(t, took, recovery)
	assert.Equal(t, before, restarts(), "no agent came back by starting anew")
	require.NoError(t, rpc(ns.awaitPod(newcomer.Name, "ready", isReady)))

	harness.Must(clients.kubectl(t.Context(), "scale", "-n", releaseNamespace, "deployment/"+releaseName+"-controller", "--replicas=0"))(t)
	release(t).awaitReady(component("controller"), 0)
	t.Cleanup(func() { require.NoError(t, uninstall(context.Background())) })
	replaceMovingServers(t, addresses)
	stuck := ns.create(newPod("stuck"))
	time.Sleep(recovery)
	for _, pod := range running {
		assert.ErrorContains(t, rpc(pod), "No known Consul servers", pod.Name)
	}
	assert.False(t, isReady(ns.awaitPod(stuck.Name, "there", func(*corev1.Pod) bool { return true })))
	assert.Contains(t, harness.Must(ns.logOf(stuck, contract.InitContainer)(t.Context()))(t), "broken hop: client -> Consul")
}

// prepareMovingServers shares the suite's CA and keys. The certificate holds no address.
func prepareMovingServers(t *testing.T) {
	remove := func() {
		ctx := context.Background()
		harness.Must(servers.kubectl(ctx, "delete", "pods", "--selector", "app="+moving, "--grace-period=1"))(t)
		harness.Must(servers.kubectl(ctx, "delete", "secret,serviceaccount,role,rolebinding", moving, "--ignore-not-found"))(t)
		harness.Must(servers.On(ctx, servers.mainNode(), "rm", "-rf", movingData))(t)
	}
	remove()
	t.Cleanup(remove)

	pair := harness.Must(consul.ca.Issue(harness.ServerName))(t)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: moving}, StringData: map[string]string{
		"ca.crt": string(consul.ca.PEM), "tls.crt": string(pair.Cert), "tls.key": string(pair.Key), "server.json": serverConfig,
		"three.json": fmt.Sprintf(`{"bootstrap_expect": 3, "ports": {"http": 8500}, "addresses": {"http": "127.0.0.1"}, "retry_interval": "1s",
			"encrypt": %q, "acl": {"tokens": {"initial_management": %q, "agent": %[2]q}}}`, consul.gossipKey, consul.token),
	}}
	harness.Must(servers.CoreV1().Secrets(metav1.NamespaceDefault).Create(t.Context(), secret, metav1.CreateOptions{}))(t)
	for _, args := range []string{
		"serviceaccount moving", "role moving --verb=list --resource=pods", "rolebinding moving --role=moving --serviceaccount=default:moving",
	} {
		harness.Must(servers.kubectl(t.Context(), strings.Fields("create "+args)...))(t)
	}
}

// replaceMovingServers ends all three at once, and starts three with their Raft data and no serf snapshot.
func replaceMovingServers(t *testing.T, old []netip.Addr) (addresses []netip.Addr) {
	harness.Must(servers.kubectl(t.Context(), "delete", "pods", "--selector", "app="+moving, "--grace-period=1"))(t)
	pods := servers.CoreV1().Pods(metav1.NamespaceDefault)
	for i := range 3 {
		name := fmt.Sprint(moving, "-", i)
		// Consul joins only once, so each waits until it can find the others.
		server := shell("consul", `while [ ! -e /tmp/go ]; do sleep 0.2; done; rm -rf /data/serf
			exec consul agent -config-dir=/consul/server -data-dir=/data -retry-join='provider=k8s label_selector="app=moving"'`)
		server.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/consul/server"}, {Name: "data", MountPath: "/data"}}
		pod := newPod(moving, server)
		pod.Name, pod.Spec.ServiceAccountName = name, moving
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: moving}}},
			{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{
				Path: movingData + "/" + name, Type: new(corev1.HostPathDirectoryOrCreate),
			}}},
		}
		harness.Must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	}
	await(t, "the servers' pods", func(ctx context.Context) error {
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + moving})
		addresses = nil
		for i := range list.Items {
			if pod := &list.Items[i]; isReady(pod) {
				addresses = append(addresses, netip.MustParseAddr(pod.Status.PodIP))
			}
		}
		return errors.Join(err, expect(len(addresses) == 3, "%d are ready", len(addresses)))
	})
	for i, address := range addresses {
		require.False(t, slices.Contains(old, address), "a server got an old address")
		harness.Must(servers.kubectl(t.Context(), "exec", fmt.Sprint(moving, "-", i), "--", "touch", "/tmp/go"))(t)
	}
	await(t, "the servers to elect a leader", func(ctx context.Context) error {
		_, err := servers.kubectl(ctx, "exec", moving+"-0", "--", "consul", "catalog", "nodes")
		return err
	})
	return addresses
}

// routeTo lets the client cluster reach the pods of the servers' node, as on a flat network.
func routeTo(t *testing.T, pod netip.Addr) {
	network := netip.PrefixFrom(pod, 24).Masked().String()
	harness.Must(clients.On(t.Context(), clients.mainNode(), "ip", "route", "replace", network, "via", consul.ip))(t)
	t.Cleanup(func() {
		harness.Must(clients.On(context.Background(), clients.mainNode(), "ip", "route", "delete", network))(t)
	})
}

// movingKubeconfig may list the servers' pods and nothing else.
func movingKubeconfig(t *testing.T) string {
	token := harness.Must(servers.CoreV1().ServiceAccounts(metav1.NamespaceDefault).
		CreateToken(t.Context(), moving, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))(t)
	admin := harness.Must(clientcmd.BuildConfigFromFlags("", servers.Kubeconfig()))(t)
	return string(harness.Must(clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{moving: {Server: "https://" + net.JoinHostPort(consul.ip, "6443"), CertificateAuthorityData: admin.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{moving: {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{moving: {Cluster: moving, AuthInfo: moving}},
		CurrentContext: moving,
	}))(t))
}
