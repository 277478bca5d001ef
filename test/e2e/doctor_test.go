//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/doctor"
	"github.com/legate-k8s/legate/test/harness"
)

// doctorPod is the pod of examples/doctor.yaml, since this machine has no route to the nodes.
type doctorPod struct{ template corev1.Pod }

func newDoctorPod(t *testing.T) *doctorPod {
	t.Helper()
	example := string(harness.Must(os.ReadFile(filepath.Join(root, "examples", "doctor.yaml")))(t))
	last := strings.LastIndex(example, "---\n")
	rights := filepath.Join(t.TempDir(), "rights.yaml")
	require.NoError(t, os.WriteFile(rights, []byte(example[:last]), 0o600))
	harness.Must(clients.kubectl(t.Context(), "apply", "--validate=false", "-f", rights))(t)
	t.Cleanup(func() { harness.Must(clients.kubectl(context.Background(), "delete", "-f", rights))(t) })
	var d doctorPod
	require.NoError(t, yaml.UnmarshalStrict([]byte(example[last:]), &d.template))
	return &d
}

func (d *doctorPod) run(t *testing.T, args ...string) (output string, exitCode int) {
	t.Helper()
	ns, pod := release(t), d.template.DeepCopy()
	pod.Name, pod.GenerateName, pod.Spec.Containers[0].Args = "", "doctor-", args
	pod = ns.awaitPod(ns.create(pod).Name, "finished", func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil
	})
	defer ns.forceDelete(pod)
	return harness.Must(ns.logOf(pod, "doctor")(t.Context()))(t), int(pod.Status.ContainerStatuses[0].State.Terminated.ExitCode)
}

// requireFirst wants this "hop: code" to be the first failure, and returns the report.
func (d *doctorPod) requireFirst(t *testing.T, want string, args ...string) string {
	t.Helper()
	output, exitCode := d.run(t, append(args, "-o", "json", "--timeout", "5s")...)
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(output), &report), output)
	require.Equal(t, 1, exitCode, output)
	for _, hop := range report.Hops {
		if hop.Cause != nil {
			require.Equal(t, want, hop.ID+": "+hop.Cause.Code, output)
			break
		}
	}
	return output
}

// blockFromPods has the client cluster's main node stop its pods' packets to a port of the server.
func blockFromPods(t *testing.T, protocol string, port int, how string) {
	t.Helper()
	rule := fmt.Sprintf("FORWARD -d %s -p %s --dport %d -j %s", consul.ip, protocol, port, how)
	harness.Must(clients.On(t.Context(), clients.mainNode(), "sh", "-ec", "iptables -w -I "+rule))(t)
	t.Cleanup(func() {
		harness.Must(clients.On(context.Background(), clients.mainNode(), "sh", "-ec", "iptables -w -D "+rule))(t)
	})
}

// The loopback suite breaks some forty more things. These need kubelets, DNS or a firewall.
func TestDoctor(t *testing.T) {
	install(t)
	forwardConsulsDomain(t)
	d, ns := newDoctorPod(t), newNamespace(t, contract.InjectSidecar)
	healthy := ns.start(newPod("healthy"))
	consul.awaitAgent(t, agentName(healthy))
	consul.awaitAgent(t, clients.mainNode())

	t.Run("HealthyIsAllTicksWithNoFlags", func(t *testing.T) {
		var output string
		// What earlier tests left may still be on its way out.
		await(t, "doctor to pass", func(context.Context) error {
			var exitCode int
			output, exitCode = d.run(t)
			return expect(exitCode == 0, "exit code %d:\n%s", exitCode, output)
		})
		t.Log(output)
		assert.Contains(t, output, " ok, 0 failed, 0 not checked, 0 not used.")
		assert.Contains(t, output, "✓ Gossip to each server by UDP (from this pod, doctor-")
	})
	t.Run("HealthyPod", func(t *testing.T) {
		output, exitCode := d.run(t, "pod", ns.name+"/"+healthy.Name)
		t.Log(output)
		assert.Zero(t, exitCode)
		assert.Contains(t, output, " ok, 0 failed, 0 not checked, 0 not used.")
	})
	t.Run("FollowsAServiceToItsEndpoints", func(t *testing.T) { doctorFollowsAService(t, *d, ns) })
	t.Run("UDPDroppedWhileTCPPasses", func(t *testing.T) {
		blockFromPods(t, "udp", serverGossipPort, "DROP")
		d.requireFirst(t, "gossip-udp: gossip-udp-dropped")
	})
	t.Run("RPCBlocked", func(t *testing.T) {
		blockFromPods(t, "tcp", serverRPCPort, "DROP")
		d.requireFirst(t, "rpc: rpc-blocked")
	})
	t.Run("HostPortsUnderPodSecurity", func(t *testing.T) {
		release(t).label("pod-security.kubernetes.io/enforce", "baseline")
		defer func() {
			harness.Must(clients.kubectl(t.Context(), "label", "namespace", releaseNamespace, "pod-security.kubernetes.io/enforce-"))(t)
		}()
		d.requireFirst(t, "pod-security: pod-security")
	})
	t.Run("PodOfTheInClusterHost", func(t *testing.T) { podOfTheInClusterHost(t, d) })
	t.Run("LeavesNoMember", func(t *testing.T) {
		for _, member := range harness.Must(consul.Agent().Members(false))(t) {
			assert.NotContains(t, member.Name, "doctor")
		}
	})
}

// doctorFollowsAService names the server as discovery does. No certificate has the Service's name.
func doctorFollowsAService(t *testing.T, d doctorPod, ns namespace) {
	meta := metav1.ObjectMeta{Name: "servers", Labels: map[string]string{discoveryv1.LabelServiceName: "servers"}}
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	harness.Must(clients.CoreV1().Services(ns.name).Create(t.Context(), service, metav1.CreateOptions{}))(t)
	slice := &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{consul.ip}}}}
	harness.Must(clients.DiscoveryV1().EndpointSlices(ns.name).Create(t.Context(), slice, metav1.CreateOptions{}))(t)

	d.template = *d.template.DeepCopy()
	d.template.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: api.HTTPAddrEnvName, Value: "servers." + ns.name + ".svc"}, {Name: api.HTTPTLSServerName, Value: harness.ServerName},
	}
	output, exitCode := d.run(t)
	assert.Zero(t, exitCode, output)
	assert.Contains(t, output, "    https://"+consul.ip+":8501")
}

// podOfTheInClusterHost logs in to a method as consul-k8s would leave it, which
// server-acl-init does not repair. The server really asks its own cluster.
func podOfTheInClusterHost(t *testing.T, d *doctorPod) {
	working, _, err := consul.ACL().AuthMethodRead(clusterName.KubernetesMethod(), nil)
	require.NoError(t, err)
	working.Config["Host"] = "https://kubernetes.default.svc"
	const method = "legacy-k8s-component-auth-method"
	_, _, err = consul.ACL().AuthMethodCreate(&api.ACLAuthMethod{Name: method, Type: working.Type, Config: working.Config}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { harness.Must(consul.ACL().AuthMethodDelete(method, nil))(t) })

	ns := newNamespace(t, contract.InjectEnabled)
	var pod *corev1.Pod
	await(t, "an injected pod", func(ctx context.Context) (err error) {
		if pod, err = ns.pods().Create(ctx, newPod("stuck"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			return err
		}
		return expect(isInjected(pod), "it came back as it was")
	})
	for i, arg := range pod.Spec.InitContainers[0].Args {
		pod.Spec.InitContainers[0].Args[i] = strings.Replace(arg, working.Name, method, 1)
	}
	pod = ns.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Spec: pod.Spec})
	ns.awaitPod(pod.Name, "failing", func(pod *corev1.Pod) bool {
		statuses := pod.Status.InitContainerStatuses
		return len(statuses) > 0 && (statuses[0].State.Terminated != nil || statuses[0].RestartCount > 0)
	})

	output := d.requireFirst(t, "pod-login: in-cluster-host", "pod", ns.name+"/"+pod.Name)
	t.Log(output)
	assert.Contains(t, output, "through https://kubernetes.default.svc")
	assert.Contains(t, output, `"code": "init-failed"`)
}
