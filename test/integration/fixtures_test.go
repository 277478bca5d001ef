package integration

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// podKube is for the tests that run pods. Every server-acl-init reads every
// namespace, so they keep away from the broken ones that others make on purpose.
var podKube = share(func() (*harness.Kube, error) { return harness.StartKube(context.Background()) })

// site is an install with one opted-in namespace.
type site struct {
	*harness.Install
	namespace string
}

// newSite changes nothing in Consul.
func newSite(t *testing.T, consul *harness.Consul, overlays ...string) site {
	t.Helper()
	s := site{harness.NewInstall(t, podKube(t), consul, uniqueName("site"), overlays...), uniqueName("shop")}
	require.NoError(t, s.OptIn(t.Context(), s.namespace, contract.InjectEnabled, nil))
	return s
}

func newRegisteredSite(t *testing.T, consul *harness.Consul, overlays ...string) site {
	t.Helper()
	s := newSite(t, consul, overlays...)
	harness.Must(s.Register(t.Context()))(t)
	return s
}

func (s site) create(t *testing.T, pod *corev1.Pod) *harness.Pod {
	t.Helper()
	created := harness.Must(s.Node.Create(t.Context(), pod))(t)
	t.Cleanup(created.Close)
	return created
}

func (s site) app(t *testing.T) *harness.Pod {
	t.Helper()
	return s.create(t, harness.AppPod(s.namespace, uniqueName("app")))
}

// agentPod has a gossip port of its own, since on macOS all pods share an address.
func (s site) agentPod(t *testing.T) (*corev1.Pod, int) {
	t.Helper()
	pod := harness.AgentPod(s.namespace, uniqueName("agent"))
	port := harness.Must(harness.FreePort())(t)
	annotate(pod, "gossip-port", strconv.Itoa(port))
	return pod, port
}

// runAgent takes a pod from its init container to a working agent.
func (s site) runAgent(t *testing.T, pod *harness.Pod, container, nodeName string) *api.AgentMember {
	t.Helper()
	require.NoError(t, pod.Init(t.Context()))
	return harness.Must(s.Consul.AwaitAgent(t.Context(), harness.Must(pod.Start(container))(t), nodeName))(t)
}

func (s site) nodeName(pod *harness.Pod) string { return s.Cluster.NodeName(pod.Namespace, pod.Name) }

func (s site) tokens(t *testing.T) []*api.ACLTokenListEntry {
	t.Helper()
	return harness.Must(s.Consul.Tokens(t.Context(), s.Cluster.KubernetesMethod()))(t)
}

// requireToken returns Consul's record of the token that a container sees.
func (s site) requireToken(t *testing.T, pod *harness.Pod, container string) *api.ACLToken {
	t.Helper()
	secret := harness.Must(pod.ReadFile(container, contract.TokenFile))(t)
	require.NotEmpty(t, secret)
	token, _, err := s.Consul.Client.ACL().TokenReadSelf(&api.QueryOptions{Token: secret})
	require.NoError(t, err)
	return token
}

func annotate(pod *corev1.Pod, name, value string) {
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	pod.Annotations[contract.Prefix+name] = value
}

func readSample(t *testing.T, name string) string {
	t.Helper()
	return string(harness.Must(os.ReadFile(harness.Must(harness.Sample(name))(t)))(t))
}

// podOf returns the pod that a DaemonSet's controller would create.
func podOf(t *testing.T, manifest, namespace string) *corev1.Pod {
	t.Helper()
	var set appsv1.DaemonSet
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &set))
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Namespace, pod.GenerateName = namespace, set.Name+"-"
	return pod
}
