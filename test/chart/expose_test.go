package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const serversOnly = `expose: {enabled: true}`

func TestTheControllerRunsAndHoldsTheTokenOnlyWhenAFeatureNeedsIt(t *testing.T) {
	t.Parallel()
	const token = `global: {acls: {bootstrapToken: {secretName: operator-token, secretKey: token}}}`
	assert.NotContains(t, render(t, minimal).text, release+"-controller")
	mountsToken := func(values ...string) bool {
		volumes := get[appsv1.Deployment](render(t, values...), "Deployment", "controller").Spec.Template.Spec.Volumes
		return strings.Contains(string(harness.Must(json.Marshal(volumes))(t)), "operator-token")
	}
	assert.True(t, mountsToken(minimal, token, `{state: {enabled: true}, serverACLInit: {enabled: false}}`))
	assert.False(t, mountsToken(minimal, token, serversOnly))

	m := render(t, token, serversOnly, `monitoring: {alerts: {enabled: true}}`)
	assert.NotContains(t, m.text, "server-acl-init")
	assert.Len(t, get[rbacv1.ClusterRole](m, "ClusterRole", "webhook").Rules, 1, "it reads no pods")
	assert.Len(t, get[rbacv1.Role](m, "Role", "expose").Rules[2].ResourceNames, config.MaxExposedServers)
	assert.NotContains(t, render(t, serversOnly, `expose: {type: HostPort}`).text, "[services]")
}

func TestTheChartAndTheBinariesRefuseTheSameExposure(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		`{expose: {enabled: true}, client: {enabled: true}}`:                            "externalServers.hosts",
		`expose: {enabled: true, ports: {api: [8300]}}`:                                 "a port twice",
		`expose: {enabled: true, type: NodePort, service: {loadBalancerClass: a}}`:      "would ignore",
		`expose: {enabled: true, statefulSet: consul.server}`:                           "statefulSet",
		`expose: {enabled: true, service: {loadBalancerSourceRanges: [192.0.2.1]}}`:     "loadBalancerSourceRanges",
		`expose: {enabled: true, service: {perServer: [{loadBalancerIP: lb.example}]}}`: "loadBalancerIP",
	} {
		assert.ErrorContains(t, template(t, values).Err(), want, values)
		_, err := config.Load(write(t, "values.yaml", values))
		assert.ErrorContains(t, err, want, values)
	}
}

// exposure is a release that only exposes servers. The test plays the
// StatefulSet's controller, the kubelet's status and the cloud.
type exposure struct {
	*cluster
	controller *replica
}

const serversNamespace = "consul"

func TestExposingServers(t *testing.T) {
	t.Parallel()
	e := &exposure{cluster: startCluster(t)}
	require.NoError(t, e.CreateNamespace(t.Context(), serversNamespace, map[string]string{contract.InjectLabel: contract.InjectEnabled}, nil))
	labels := map[string]string{"app": "consul"}
	harness.Must(e.Client.AppsV1().StatefulSets(serversNamespace).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "consul-server"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: serverPod(0).Spec},
		},
	}, metav1.CreateOptions{}))(t)
	e.createPod(t, serverPod(0)) // From before legate.

	e.helm(t, "install", serversOnly, `
expose:
  ports: {api: [8501]}
  service:
    annotations: {cloud.test/internal: true, cloud.test/address: shared}
    loadBalancerSourceRanges: [127.0.0.0/8]
    perServer: [{}, {annotations: {cloud.test/address: reserved}}]`)
	webhook := e.startWebhook(t)
	e.controller = e.startController(t)
	webhook.awaitReady(t)
	e.route(webhook)
	eventually(t, "injection", func(ctx context.Context) error {
		pod, err := e.Client.CoreV1().Pods(serversNamespace).Create(ctx, serverPod(1), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return errors.Join(err, equal(1, len(pod.Spec.InitContainers)))
	})

	t.Run("each server has a Service before it has a pod", e.makesServices)
	t.Run("a server that was not injected is reported", func(t *testing.T) { e.awaitEvent(t, 0, "NotInjected", "delete the pods") })
	t.Run("a pod gets its balancer's address once", e.annotatesOnce)
	t.Run("a balancer's host name is resolved", e.resolvesHostNames)
	t.Run("Services follow the scale", e.followsTheScale)
	assert.NotContains(t, e.controller.Output()+webhook.Output(), "forbidden")
	t.Run("a standby takes over with node ports", func(t *testing.T) {
		e.helm(t, "upgrade", serversOnly, `expose: {type: NodePort, pool: lan, nodeAddress: ExternalIP}`)
		e.usesNodePorts(t)
	})
	t.Run("with the webhook away only the servers wait", func(t *testing.T) {
		e.route()
		webhook.Kill()
		e.createPod(t, harness.AppPod(serversNamespace, "job"))
		_, err := e.Client.CoreV1().Pods(serversNamespace).Create(t.Context(), serverPod(9), metav1.CreateOptions{})
		assert.ErrorContains(t, err, "failed calling webhook")
	})
}

func (e *exposure) makesServices(t *testing.T) {
	e.awaitServices(t, 0, 1, 2)
	service := e.service(t, 1)
	assert.Equal(t, map[string]string{"cloud.test/internal": "true", "cloud.test/address": "reserved"}, service.Annotations)
	assert.Equal(t, "shared", e.service(t, 2).Annotations["cloud.test/address"])
	assert.Equal(t, map[string]string{appsv1.StatefulSetPodNameLabel: "consul-server-1"}, service.Spec.Selector)
	assert.Equal(t, []string{"127.0.0.0/8"}, service.Spec.LoadBalancerSourceRanges)
	assert.True(t, service.Spec.PublishNotReadyAddresses)
	assert.Equal(t, "consul-server", service.OwnerReferences[0].Name)
	var ports []string
	for _, p := range service.Spec.Ports {
		ports = append(ports, fmt.Sprint(p.Port, ">", p.TargetPort.IntVal, "/", p.Protocol))
	}
	assert.Equal(t, []string{"8300>8300/TCP", "8301>8301/TCP", "8301>8301/UDP", "8302>8302/TCP", "8302>8302/UDP", "8501>8501/TCP"}, ports)

	e.patchService(t, 1, `{"metadata": {"annotations": {"cloud.test/id": "lb-1"}}, "spec": {"publishNotReadyAddresses": false}}`)
	eventually(t, "the edit to be undone", func(context.Context) error { return equal(true, e.service(t, 1).Spec.PublishNotReadyAddresses) })
	assert.Equal(t, "lb-1", e.service(t, 1).Annotations["cloud.test/id"], "what the cloud adds stays")
}

func (e *exposure) annotatesOnce(t *testing.T) {
	restored := serverPod(1)
	restored.Annotations = map[string]string{contract.AdvertiseAnnotation: `{"version": 1, "podUID": "old", "ip": "127.1.0.99"}`}
	pod := e.createPod(t, restored)
	e.awaitEvent(t, 1, "AwaitingAddress", "the cloud to give the Service consul-server-1-external an address")
	e.assign(t, 1, `{"ip": "127.1.0.5", "ports": [{"port": 8301, "protocol": "UDP", "error": "MixedProtocolNotSupported"}]}`)
	e.awaitEvent(t, 1, "CannotExpose", "expose.service.udp")

	e.assign(t, 1, `{"ip": "127.1.0.5"}`)
	want := contract.Advertisement{Version: 1, PodUID: string(pod.UID), IP: "127.1.0.5", ServerPort: 8300, SerfLANPort: 8301, SerfWANPort: 8302}
	assert.Equal(t, want, e.awaitAdvertisement(t, pod))

	e.assign(t, 1, `{"ip": "127.1.0.2"}, {"ip": "127.1.0.5"}`)
	pod = e.replacePod(t, 1)
	assert.Equal(t, "127.1.0.5", e.awaitAdvertisement(t, pod).IP, "the successor has the same address")

	e.assign(t, 1, `{"ip": "127.1.0.2"}`)
	e.awaitEvent(t, 1, "AddressChanged", "is now reached at 127.1.0.2")
	assert.Equal(t, "127.1.0.5", e.awaitAdvertisement(t, pod).IP, "it says what the running server advertises")
	eventually(t, "the metric", func(ctx context.Context) error {
		metrics, err := e.controller.get(ctx, "/metrics")
		return errors.Join(err, equal(true, strings.Contains(metrics, `legate_exposed_servers{state="stale"} 1`)))
	})
	assert.Equal(t, "127.1.0.2", e.awaitAdvertisement(t, e.replacePod(t, 1)).IP)
}

func (e *exposure) resolvesHostNames(t *testing.T) {
	e.assign(t, 2, `{"hostname": "localhost"}`)
	assert.Equal(t, harness.Loopback, e.awaitAdvertisement(t, e.createPod(t, serverPod(2))).IP)
}

func (e *exposure) followsTheScale(t *testing.T) {
	theirs := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: serviceName(4)}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	theirs = harness.Must(e.Client.CoreV1().Services(serversNamespace).Create(t.Context(), theirs, metav1.CreateOptions{}))(t)
	e.scale(t, 5)
	e.createPod(t, serverPod(4))
	e.awaitEvent(t, 4, "CannotExpose", "is not legate's")
	e.awaitServices(t, 0, 1, 2, 3, 4)
	e.deletePod(t, 4)

	e.scale(t, 2)
	e.awaitServices(t, 0, 1, 2, 4) // The third pod is still leaving.
	e.deletePod(t, 2)
	e.awaitServices(t, 0, 1, 4)
	assert.Equal(t, theirs.ResourceVersion, e.service(t, 4).ResourceVersion)

	kept := e.service(t, 1).UID
	e.scale(t, 0)
	e.deletePod(t, 0)
	e.deletePod(t, 1)
	eventually(t, "a pass with no servers", func(ctx context.Context) error {
		metrics, err := e.controller.get(ctx, "/metrics")
		return errors.Join(err, equal(5, len(regexp.MustCompile(`legate_exposed_servers\S+ 0\n`).FindAllString(metrics, -1))))
	})
	e.scale(t, 2)
	assert.Equal(t, kept, e.service(t, 1).UID, "stopping every server gives up no address")
}

func (e *exposure) usesNodePorts(t *testing.T) {
	standby := e.startController(t)
	assert.Equal(t, corev1.ServiceTypeLoadBalancer, e.service(t, 1).Spec.Type, "a standby changes nothing")
	e.controller.Stop()

	harness.Must(e.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node"},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: "127.2.0.1"}}},
	}, metav1.CreateOptions{}))(t)
	pod := serverPod(1)
	pod.Spec.NodeName = "node"
	pod = e.createPod(t, pod)
	e.awaitEvent(t, 1, "AwaitingAddress", "to start on a node")
	harness.Must(e.Client.CoreV1().Pods(serversNamespace).Patch(t.Context(), pod.Name, types.MergePatchType,
		[]byte(`{"status": {"hostIP": "127.3.0.1"}}`), metav1.PatchOptions{}, "status"))(t)

	got := e.awaitAdvertisement(t, pod)
	assert.Equal(t, contract.Advertisement{
		Version: 1, PodUID: string(pod.UID), IP: "127.2.0.1", ServerPort: 30033, SerfLANPort: 30034,
		Join: []string{e.service(t, 0).Spec.ClusterIP + ":30031"},
	}, got)
	var ports []string
	for _, p := range e.service(t, 1).Spec.Ports {
		ports = append(ports, fmt.Sprint(p.NodePort, ">", p.TargetPort.IntVal, "/", p.Protocol))
	}
	assert.Equal(t, []string{"30033>30033/TCP", "30034>30034/TCP", "30034>30034/UDP"}, ports)
	assert.NotContains(t, standby.Output(), "forbidden")
}
