package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

var restricted = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}

// dryRun takes a pod through admission and validation.
func dryRun(t *testing.T, kube *harness.Kube, pod *corev1.Pod) (*corev1.Pod, error) {
	t.Helper()
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
	return kube.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, options)
}

func hostPorts(pod *corev1.Pod) (ports []string) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, fmt.Sprintf("%d/%s", port.HostPort, port.Protocol))
			}
		}
	}
	return ports
}

func containerNames(containers []corev1.Container) (names []string) {
	for _, container := range containers {
		names = append(names, container.Name)
	}
	return names
}

// podKinds returns a pod of each kind that the webhook tells apart, and the samples.
func podKinds(t *testing.T, s site) map[string]*corev1.Pod {
	t.Helper()
	sidecar := harness.AppPod(s.namespace, "sidecar")
	sidecar.Labels = map[string]string{contract.InjectLabel: contract.InjectSidecar}
	kinds := map[string]*corev1.Pod{
		"workload":       harness.AppPod(s.namespace, "workload"),
		"agent":          harness.AgentPod(s.namespace, "agent"),
		"agent in shell": podOf(t, readSample(t, "client-daemonset.yaml"), s.namespace),
		"sidecar":        sidecar,
	}
	for _, name := range []string{"pod-small.json", "pod-typical.json", "pod-huge.json"} {
		pod := new(corev1.Pod)
		require.NoError(t, yaml.Unmarshal([]byte(readSample(t, name)), pod))
		pod.Namespace = s.namespace
		kinds[name] = pod
	}
	for _, pod := range kinds {
		if pod.Spec.ServiceAccountName != "" {
			require.NoError(t, s.Kube.EnsureServiceAccount(t.Context(), s.namespace, pod.Spec.ServiceAccountName))
		}
	}
	return kinds
}

func TestInjectedPodsOfEveryKindAndModeAreValid(t *testing.T) {
	t.Parallel()
	for name, overlay := range map[string]string{
		"pod-ip":       "",
		"host-port":    "client: {enabled: true, exposeGossipPorts: true}",
		"host-network": "client: {enabled: true, hostNetwork: true}",
		"jwt":          "authMethod: {type: jwt}",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, sharedConsul(t), overlay)
			for kind, spec := range podKinds(t, s) {
				pod, err := dryRun(t, s.Kube, spec)
				require.NoError(t, err, kind)
				require.NotEmpty(t, pod.Spec.InitContainers, kind)
				assert.Equal(t, contract.InitContainer, pod.Spec.InitContainers[0].Name, kind)
				assert.Equal(t, kind == "sidecar", slices.Contains(containerNames(pod.Spec.InitContainers), contract.SidecarContainer), kind)

				// On the node's network a sidecar's localhost would be everyone's, so it gets a host port.
				agent, sidecar := strings.HasPrefix(kind, "agent"), kind == "sidecar"
				assert.Equal(t, agent && name == "host-network", pod.Spec.HostNetwork, kind)
				if agent && name == "host-port" || sidecar && strings.HasPrefix(name, "host-") {
					assert.Len(t, hostPorts(pod), 2, kind)
				}

				// As when a backup is restored.
				restored := &corev1.Pod{ObjectMeta: spec.ObjectMeta, Spec: pod.Spec}
				restored.Labels, restored.Annotations = pod.Labels, pod.Annotations
				again, err := dryRun(t, s.Kube, restored)
				require.NoError(t, err, kind)
				assert.Equal(t, pod.Spec, again.Spec, "%s is injected a second time", kind)
			}
		})
	}
}

func TestWorkloadsAndPodIPSidecarsMeetTheRestrictedLevel(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t), "client: {enabled: true}")
	for mode, want := range map[string][]string{
		contract.InjectEnabled: {contract.InitContainer},
		contract.InjectSidecar: {contract.InitContainer, contract.SidecarContainer},
	} {
		namespace := uniqueName("restricted")
		require.NoError(t, s.OptIn(t.Context(), namespace, mode, restricted))
		pod := harness.Must(dryRun(t, s.Kube, harness.AppPod(namespace, "app")))(t)
		assert.Equal(t, want, containerNames(pod.Spec.InitContainers))

		exposed := harness.AppPod(namespace, "exposed")
		exposed.Labels = map[string]string{contract.InjectLabel: contract.InjectSidecar}
		annotate(exposed, "gossip-mode", "host-port")
		_, err := dryRun(t, s.Kube, exposed)
		assert.ErrorContains(t, err, "violates PodSecurity", "a host port shows that the level is enforced")
	}
}

func TestPodsThatOptOutOrNeverOptedInAreUntouched(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t))
	optedOut := harness.AppPod(s.namespace, "out")
	optedOut.Labels = map[string]string{contract.InjectLabel: contract.InjectDisabled}

	outside := harness.AppPod(uniqueName("outside"), "in")
	outside.Labels = map[string]string{contract.InjectLabel: contract.InjectEnabled}
	require.NoError(t, s.Kube.CreateNamespace(t.Context(), outside.Namespace, map[string]string{harness.WebhookLabel: string(s.Cluster)}, nil))

	for _, spec := range []*corev1.Pod{optedOut, outside} {
		pod := harness.Must(dryRun(t, s.Kube, spec))(t)
		assert.Empty(t, pod.Spec.InitContainers, spec.Name)
		assert.Empty(t, pod.Spec.Containers[0].Env, spec.Name)
	}
}

func TestRefusalReachesWhoeverCreatesThePod(t *testing.T) {
	t.Parallel()
	s := newSite(t, sharedConsul(t))

	misspelt := harness.AgentPod(s.namespace, "misspelt")
	annotate(misspelt, "gosip-port", "8311")
	malformed := harness.AgentPod(s.namespace, "malformed")
	annotate(malformed, "gossip-port", "many")
	deaf := harness.AgentPod(s.namespace, "deaf")
	deaf.Spec.Containers[0].Command, deaf.Spec.Containers[0].Args = []string{"sh", "-ec", "exec consul agent -data-dir=/consul/data"}, nil

	cases := map[*corev1.Pod][]string{
		misspelt:  {"legate.consul/gosip-port", "legate.consul/gossip-port"},
		malformed: {"legate.consul/gossip-port", "many"},
		deaf:      {"spec.containers[0]", "-config-dir=" + contract.ConfigDir},
	}
	for pod, wants := range cases {
		_, err := dryRun(t, s.Kube, pod)
		for _, want := range wants {
			assert.ErrorContains(t, err, want, pod.Name)
		}
	}
}
