//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func sidecarServesItsOwnPodAloneAndLeaves(t *testing.T) {
	ns := newNamespace(t, contract.InjectSidecar)
	service := "default-" + ns.name
	// With no retry, this fails unless the agent has joined before the app starts.
	pod := ns.start(newPod("web", shell("app", "consul catalog datacenters; consul services register -name="+service+"; "+idle)))

	member := consul.awaitAgent(t, agentName(pod))
	assert.Equal(t, pod.Status.HostIP, member.Addr)
	assert.Equal(t, member.Name, awaitService(t, service))
	consul.requireReachable(t, member, ns.logOf(pod, contract.SidecarContainer))
	_, err := ns.try(pod, "app", fmt.Sprintf("wget -O- http://%s:%d/v1/status/leader", pod.Status.PodIP, contract.HTTPPort))
	require.ErrorContains(t, err, "refused", "the agent's API is for localhost")
	assert.Zero(t, ns.awaitPod(pod.Name, "ready", isReady).Status.ContainerStatuses[0].RestartCount)

	require.NoError(t, ns.pods().Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	consul.awaitLeft(t, member.Name)
}

func jobWithASidecarCompletesAndLeaves(t *testing.T) {
	ns := newNamespace(t, contract.InjectSidecar)
	pod := newPod("report", shell("app", readOwnToken))
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	jobs := clients.BatchV1().Jobs(ns.name)
	harness.Must(jobs.Create(t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec:       batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: templateOf(pod)},
	}, metav1.CreateOptions{}))(t)

	await(t, "the Job to complete", func(ctx context.Context) error {
		job, err := jobs.Get(ctx, pod.Name, metav1.GetOptions{})
		require.Zero(t, job.Status.Failed)
		return errors.Join(err, expect(job.Status.CompletionTime != nil, "it has not"))
	})
	finished := harness.Must(ns.list(t.Context(), ""))(t)
	require.Len(t, finished, 1)
	consul.awaitLeft(t, agentName(&finished[0]))
	consul.awaitReaped(t, &finished[0])
}

// The successor has the same name and another host port.
func forceDeletedSidecarRejoinsUnderItsID(t *testing.T) {
	ns := newNamespace(t, contract.InjectSidecar)
	harness.Must(clients.AppsV1().StatefulSets(ns.name).Create(t.Context(), statefulSetOf(newPod("db")), metav1.CreateOptions{}))(t)
	old := ns.awaitPod("db-0", "ready", isReady)
	id := consul.awaitAgent(t, agentName(old)).Tags["id"]

	signal(t, old, "container", "SIGSTOP")
	ns.forceDelete(old)
	successor := ns.awaitPod(old.Name, "replaced", func(pod *corev1.Pod) bool { return pod.UID != old.UID && isReady(pod) })

	await(t, "the successor's port in the member list", func(context.Context) error {
		member, err := consul.member(agentName(successor), memberAlive)
		if err != nil {
			return err
		}
		assert.Equal(t, id, member.Tags["id"])
		return expect(fmt.Sprint(member.Port) == successor.Labels[contract.HostPortLabel], "it still has port %d", member.Port)
	})
	service := "default-" + ns.name
	ns.sh(successor, "consul services register -name="+service)
	assert.Equal(t, agentName(successor), awaitService(t, service))
}

func thirtySidecarsShareOneNode(t *testing.T) {
	const half = 15
	ns := newNamespace(t, contract.InjectSidecar)
	deploy := func(name string) {
		harness.Must(clients.AppsV1().Deployments(ns.name).Create(t.Context(), deploymentOf(newPod(name), half), metav1.CreateOptions{}))(t)
		await(t, "the pods of "+name+" to exist", func(ctx context.Context) error {
			pods, err := ns.list(ctx, "app="+name)
			return errors.Join(err, expect(len(pods) == half, "%d do", len(pods)))
		})
	}
	deploy("before")
	// Every replica goes at once, so that no memory of the ports survives.
	for _, replica := range webhookPods(t) {
		release(t).forceDelete(replica)
	}
	webhookPods(t)
	deploy("after")

	pods := ns.awaitReady("", 2*half)
	ports := map[uint16]bool{}
	for _, pod := range pods {
		member := consul.awaitAgent(t, agentName(pod))
		assert.Equal(t, clients.mainNode(), pod.Spec.NodeName)
		assert.Equal(t, pod.Status.HostIP, member.Addr)
		ports[member.Port] = true
		consul.onlyTokenOf(t, pod)
		for _, status := range pod.Status.InitContainerStatuses {
			assert.Zero(t, status.RestartCount, "restarts of %s in %s", status.Name, pod.Name)
		}
	}
	assert.Len(t, ports, 2*half)
	await(t, "all to be alive at once", func(context.Context) (err error) {
		for _, pod := range pods {
			_, problem := consul.member(agentName(pod), memberAlive)
			err = errors.Join(err, problem)
		}
		return err
	})
}
