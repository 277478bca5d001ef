//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// registersOnlyItsOwnService uses the consul CLI with no address, token or CA of its own.
func registersOnlyItsOwnService(t *testing.T, scheme string, port int) {
	t.Helper()
	ns := newNamespace(t, contract.InjectEnabled)
	ns.addServiceAccount("web")
	web := newPod("web")
	web.Spec.ServiceAccountName = "web"
	harness.Must(clients.AppsV1().Deployments(ns.name).Create(t.Context(), deploymentOf(web, 1), metav1.CreateOptions{}))(t)
	pod := ns.awaitReady("app=web", 1)[0]

	assert.Equal(t, fmt.Sprintf("%s://%s:%d", scheme, pod.Status.HostIP, port), ns.sh(pod, "echo $CONSUL_HTTP_ADDR"))
	assert.NotContains(t, ns.sh(pod, "env"), "CONSUL_HTTP_SSL_VERIFY")
	own := "web-" + ns.name
	ns.sh(pod, "consul services register -name="+own)
	assert.Equal(t, clients.mainNode(), awaitService(t, own))

	_, err := ns.try(pod, "app", "consul services register -name=payments-"+ns.name)
	require.ErrorContains(t, err, "Permission denied")
	ns.sh(pod, "consul services deregister -id="+own)
}

// awaitService returns the node under which the catalog lists a service.
func awaitService(t *testing.T, service string) (node string) {
	t.Helper()
	await(t, "service "+service, func(context.Context) error {
		instances, _, err := consul.Catalog().Service(service, "", nil)
		for _, instance := range instances {
			node = instance.Node
		}
		return errors.Join(err, expect(len(instances) == 1, "it has %d instances", len(instances)))
	})
	return node
}

func unlabelledNamespaceIsUntouched(t *testing.T) {
	ns := newNamespace(t, "")
	asking := newPod("asking")
	asking.Labels[contract.InjectLabel] = contract.InjectEnabled
	for _, sent := range []*corev1.Pod{newPod("plain"), asking} {
		pod := ns.start(sent)
		assert.Empty(t, pod.Spec.InitContainers)
		assert.Empty(t, pod.Spec.Containers[0].Env)
		assert.Len(t, pod.Spec.Volumes, 1, "only the service account's volume")
		assert.Empty(t, harness.Must(consul.tokensOf(pod))(t))
	}
}

func podCreatedWithTheLabelComesUp(t *testing.T) {
	ns := newNamespace(t, "")
	ns.label(contract.InjectLabel, contract.InjectEnabled)
	// The API server picks webhooks from a cache of namespaces, which trails a
	// write by milliseconds. A person's two kubectl commands are further apart than this.
	time.Sleep(100 * time.Millisecond)
	pod := ns.start(newPod("eager"))

	require.True(t, isInjected(pod))
	assert.Zero(t, pod.Status.InitContainerStatuses[0].RestartCount, "the init container waits for its grant, and does not crash")
	ns.requireWorkingToken(pod, "app")
}

func tokenSurvivesALivenessRestart(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	app := shell("app", idle)
	app.LivenessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "!", "-e", "/tmp/sick"}}},
		PeriodSeconds: 2, TimeoutSeconds: 30, FailureThreshold: 1,
	}
	pod := ns.start(newPod("sickly", app))
	before := consul.onlyTokenOf(t, pod)

	ns.sh(pod, "(sleep 1; touch /tmp/sick) >/dev/null 2>&1 &")
	pod = ns.awaitPod(pod.Name, "restarted", hasRestarted)

	ns.requireWorkingToken(pod, "app")
	assert.Equal(t, before.AccessorID, consul.onlyTokenOf(t, pod).AccessorID)
}

func hasRestarted(pod *corev1.Pod) bool {
	return isReady(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0 && pod.Status.ContainerStatuses[0].State.Running != nil
}

// Init containers run again when the pod's sandbox is lost, as after a reboot.
func rerunInitKeepsItsToken(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	first := ns.start(newPod("rebooted"))
	before := consul.onlyTokenOf(t, first)

	signal(t, first, "sandbox", "SIGKILL")
	second := ns.awaitPod(first.Name, "restarted", hasRestarted)

	rerun := second.Status.InitContainerStatuses[0]
	require.NotEqual(t, first.Status.InitContainerStatuses[0].ContainerID, rerun.ContainerID, "the init container did not run again")
	assert.Zero(t, rerun.State.Terminated.ExitCode)
	ns.requireWorkingToken(second, "app")
	assert.Equal(t, before.AccessorID, consul.onlyTokenOf(t, second).AccessorID)
}

func appsInitContainerHasTheToken(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	pod := newPod("migrating")
	pod.Spec.InitContainers = []corev1.Container{shell("migrate", readOwnToken)}
	pod = ns.start(pod)

	assert.Contains(t, harness.Must(ns.logOf(pod, "migrate")(t.Context()))(t), consul.onlyTokenOf(t, pod).AccessorID)
}

func eachUserOfARestrictedPodReadsItsToken(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	ns.label("pod-security.kubernetes.io/enforce", "restricted")
	pod := newPod("users", shell("first", idle), shell("second", idle))
	// As OpenShift assigns it.
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(1000680000)),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	for i := range pod.Spec.Containers {
		id := int64(2000 + i)
		pod.Spec.Containers[i].SecurityContext = &corev1.SecurityContext{
			RunAsUser: &id, RunAsGroup: &id, AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	pod = ns.start(pod)

	ns.requireWorkingToken(pod, "first")
	ns.requireWorkingToken(pod, "second")
}

func appWithoutAutomountSeesNoKubernetesToken(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	pod := newPod("private")
	pod.Spec.AutomountServiceAccountToken = new(false)
	pod = ns.start(pod)

	ns.requireWorkingToken(pod, "app")
	mounts := ns.sh(pod, "cat /proc/mounts")
	assert.Contains(t, mounts, contract.LoginDir)
	assert.NotContains(t, mounts, contract.BearerDir)
	assert.NotContains(t, mounts, "serviceaccount")
}

func replacedPodLosesItsTokenAndTheSuccessorKeepsIts(t *testing.T) {
	ns := newNamespace(t, contract.InjectEnabled)
	harness.Must(clients.AppsV1().StatefulSets(ns.name).Create(t.Context(), statefulSetOf(newPod("db")), metav1.CreateOptions{}))(t)
	old := ns.awaitPod("db-0", "ready", isReady)
	consul.onlyTokenOf(t, old)

	require.NoError(t, ns.pods().Delete(t.Context(), old.Name, metav1.DeleteOptions{}))
	successor := ns.awaitPod(old.Name, "replaced", func(pod *corev1.Pod) bool { return pod.UID != old.UID && isReady(pod) })
	consul.awaitReaped(t, old)

	time.Sleep(2 * reapGrace) // Long enough for a reaper that went by name to take this one too.
	ns.requireWorkingToken(successor, "app")
}
