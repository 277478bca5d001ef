//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/e2e/cluster"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	// balancerNetwork is reserved for tests. The servers' node answers for it, through kube-proxy.
	balancerNetwork = "198.18.0."
	// tcpFallback is in memberlist's warning about a probe that UDP did not answer.
	tcpFallback = "network may be misconfigured"
)

// routeBalancers is the cloud's network: it brings a balancer's packets to a node.
func routeBalancers(t *testing.T) {
	harness.Must(clients.On(t.Context(), clients.mainNode(), "ip", "route", "replace", balancerNetwork+"0/24", "via", consul.ip))(t)
}

// datacenter is a StatefulSet of servers and the release that exposes it, in a namespace of that name.
type datacenter struct {
	*testing.T
	name    string
	outside namespace
}

func downward(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

// expose takes settings under expose, separated by commas. The release gets no address, token or CA.
func expose(t *testing.T, name, settings string, replicas int32, edit func(*corev1.Container)) *datacenter {
	dc := &datacenter{T: t, name: name, outside: newNamespace(t, "")}
	dc.remove()
	t.Cleanup(dc.remove)
	harness.Must(servers.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{contract.InjectLabel: contract.InjectEnabled},
	}}, metav1.CreateOptions{}))(t)
	require.NoError(t, dc.helm(t.Context(), "install", name, chartPath(), "--wait",
		"--set", "expose.enabled=true,expose.namespace="+name+",expose."+strings.ReplaceAll(settings, ",", ",expose."),
		"--set", "webhook.replicas=1,webhook.shutdownDelay=0s,webhook.resources=null,controllerManager.resources=null,init.resources.requests.cpu=5m"))

	labels := map[string]string{"app": "consul"}
	harness.Must(servers.CoreV1().Services(name).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "consul-server"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: labels, PublishNotReadyAddresses: true},
	}, metav1.CreateOptions{}))(t)
	server := corev1.Container{
		Name: "consul", Image: consulImage, Command: []string{"consul"},
		Args: []string{
			"agent", "-server", "-datacenter=" + name, fmt.Sprint("-bootstrap-expect=", replicas), "-data-dir=/data/$(POD_NAME)",
			"-retry-join=consul-server." + name + ".svc.cluster.local:8301", "-retry-interval=2s", "-hcl=disable_update_check=true",
		},
		Env:          []corev1.EnvVar{downward("POD_NAME", "metadata.name")},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
	}
	if edit != nil {
		edit(&server)
	}
	harness.Must(servers.AppsV1().StatefulSets(name).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "consul-server"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, ServiceName: "consul-server", PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				Containers: []corev1.Container{server},
				// In place of a claim, since there is one node and no provisioner.
				Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{
					Path: "/var/lib/kubelet/consul-" + rand.Text(), Type: new(corev1.HostPathDirectoryOrCreate),
				}}}},
			}},
		},
	}, metav1.CreateOptions{}))(t)
	return dc
}

func (dc *datacenter) helm(ctx context.Context, args ...string) error {
	_, err := cluster.Run(ctx, "helm", append(args, "--kubeconfig", servers.Kubeconfig(), "--namespace", dc.name, "--timeout", "4m")...)
	return err
}

func (dc *datacenter) remove() {
	ctx := context.Background()
	if dc.Failed() {
		for _, args := range []string{"get pods,services -o wide", "events", "logs -l app.kubernetes.io/component=controller --tail 20", "logs -l app=consul --all-containers --prefix --ignore-errors --tail 40"} {
			output, err := servers.kubectl(ctx, append(strings.Fields(args), "-n", dc.name)...)
			dc.Logf("kubectl %s (error: %v)\n%s", args, err, output)
		}
	}
	assert.NoError(dc, dc.helm(ctx, "uninstall", dc.name, "--ignore-not-found"))
	_, err := servers.kubectl(ctx, "delete", "namespace", dc.name, "--ignore-not-found")
	assert.NoError(dc, err)
}

// assignBalancer plays the cloud's controller. The server must not have started without its address.
func (dc *datacenter) assignBalancer(ordinal, host int) (ip string) {
	pod := serverName(ordinal)
	await(dc, pod+" to wait for its address", func(ctx context.Context) error {
		log, err := servers.CoreV1().Pods(dc.name).GetLogs(pod, &corev1.PodLogOptions{Container: contract.InitContainer}).DoRaw(ctx)
		require.NotContains(dc, string(log), "advertising")
		return errors.Join(err, expect(strings.Contains(string(log), "waiting for"), "its log is %q", log))
	})
	ip = fmt.Sprint(balancerNetwork, host)
	await(dc, "the Service of "+pod, func(ctx context.Context) error {
		status := fmt.Appendf(nil, `{"status": {"loadBalancer": {"ingress": [{"ip": %q}]}}}`, ip)
		_, err := servers.CoreV1().Services(dc.name).Patch(ctx, pod+"-external", types.MergePatchType, status, metav1.PatchOptions{}, "status")
		return err
	})
	return ip
}

func serverName(ordinal int) string { return fmt.Sprint("consul-server-", ordinal) }

func (dc *datacenter) awaitPod(ordinal int, other types.UID) (pod *corev1.Pod) {
	await(dc, serverName(ordinal), func(ctx context.Context) (err error) {
		if pod, err = servers.CoreV1().Pods(dc.name).Get(ctx, serverName(ordinal), metav1.GetOptions{}); err != nil {
			return err
		}
		return expect(pod.UID != other && isReady(pod), "it is %s", pod.Status.Phase)
	})
	return pod
}

// replace deletes a server's pod, and waits until its successor has caught up with a leader.
func (dc *datacenter) replace(ordinal int) {
	old := dc.awaitPod(ordinal, "")
	require.NoError(dc, servers.CoreV1().Pods(dc.name).Delete(dc.Context(), old.Name, metav1.DeleteOptions{}))
	require.NotEqual(dc, old.Status.PodIP, dc.awaitPod(ordinal, old.UID).Status.PodIP)
	await(dc, old.Name+" to serve again", func(ctx context.Context) error {
		_, err := dc.sh(ctx, ordinal, "consul kv put successor yes")
		return err
	})
}

func (dc *datacenter) sh(ctx context.Context, ordinal int, script string) (string, error) {
	return servers.kubectl(ctx, "exec", "-n", dc.name, serverName(ordinal), "-c", "consul", "--", "sh", "-ec", script)
}

func (dc *datacenter) awaitVoters(count int) {
	await(dc, "the voters", func(ctx context.Context) error {
		peers, err := dc.sh(ctx, 0, "consul operator raft list-peers")
		return errors.Join(err, expect(strings.Count(peers, "true") == count, "they are:\n%s", peers))
	})
}

// outsider is Consul on a plain host: it uses the node's own network, and legate has not touched it.
type outsider struct {
	namespace
	pod *corev1.Pod
}

// startOutside gives Consul four ports, from firstPort.
func (dc *datacenter) startOutside(name string, firstPort int, flags ...string) *outsider {
	pod := newPod(name, corev1.Container{
		Name: "consul", Image: consulImage,
		Args: append([]string{
			"agent", "-node=outside-" + name, "-bind=$(HOST_IP)", "-retry-interval=2s", "-retry-interval-wan=2s",
			fmt.Sprintf("-hcl=disable_update_check = true, ports { http = %d, server = %d, serf_lan = %d, serf_wan = %d, dns = -1, grpc_tls = -1 }",
				firstPort, firstPort+1, firstPort+2, firstPort+3),
		}, flags...),
		Env: []corev1.EnvVar{downward("HOST_IP", "status.hostIP"), {Name: "CONSUL_HTTP_ADDR", Value: harness.Addr(firstPort)}},
	})
	pod.Spec.HostNetwork = true
	return &outsider{dc.outside, dc.outside.start(pod)}
}

func (o *outsider) sh(script string) (string, error) { return o.try(o.pod, "consul", script) }

// awaitAlive takes "" for the LAN pool, or "-wan".
func (o *outsider) awaitAlive(pool string, addresses ...string) {
	await(o, o.pod.Name+" to see "+strings.Join(addresses, ", "), func(context.Context) error {
		members, err := o.sh("consul members " + pool)
		for _, address := range addresses {
			err = errors.Join(err, expect(regexp.MustCompile(regexp.QuoteMeta(address)+` +alive +server`).MatchString(members), "it sees:\n%s", members))
		}
		return err
	})
}

func (o *outsider) awaitWrite(datacenter, value string) {
	await(o, o.pod.Name+" to write and read", func(context.Context) error {
		got, err := o.sh(fmt.Sprintf("consul kv put -datacenter=%s %s %s >/dev/null; consul kv get -datacenter=%[1]s %[2]s", datacenter, o.pod.Name, value))
		return errors.Join(err, expect(got == value, "it read %q", got))
	})
}

// requireNeverFailed reads the agent's own log, which has a line for each time that the others gave it up.
func (o *outsider) requireNeverFailed() {
	log := harness.Must(o.logOf(o.pod, "consul")(o.Context()))(o)
	require.NotContains(o, log, "Refuting a dead message")
	require.Less(o, strings.Count(log, tcpFallback), 10, "UDP must pass:\n%s", log)
	require.Zero(o, o.awaitPod(o.pod.Name, "ready", isReady).Status.ContainerStatuses[0].RestartCount)
}
