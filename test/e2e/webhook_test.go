//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// admit stores a pod and deletes it again. Its gate keeps it off the nodes.
func (ns namespace) admit(ctx context.Context) error {
	pod := newPod("gated")
	pod.Name, pod.GenerateName = "", "gated-"
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.test/never"}}
	stored, err := ns.pods().Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return errors.Join(
		expect(isInjected(stored), "pod %s got through uninjected", stored.Name),
		ns.pods().Delete(ctx, stored.Name, *metav1.NewDeleteOptions(0)),
	)
}

// whileCreatingPods creates one pod after another from before the disturbance
// until after it. Each must be admitted and injected.
func whileCreatingPods(t *testing.T, disturb func()) {
	t.Helper()
	ns := newNamespace(t, contract.InjectEnabled)
	await(t, "the first pod", ns.admit)

	var created atomic.Int64
	var stop atomic.Bool
	done := make(chan []error)
	go func() {
		var failures []error
		for ; !stop.Load(); created.Add(1) {
			if err := ns.admit(t.Context()); err != nil {
				failures = append(failures, err)
			}
		}
		done <- failures
	}()
	defer func() {
		stop.Store(true)
		failures := <-done
		t.Logf("created %d pods, and %d failed", created.Load(), len(failures))
		assert.NoError(t, errors.Join(failures[:min(len(failures), 5)]...))
	}()

	disturb()
	target := created.Load() + 50
	await(t, "more pods", func(context.Context) error {
		return expect(created.Load() >= target, "%d were created", created.Load())
	})
}

// awaitReplaced waits until the pods are gone for good, and two others serve.
func awaitReplaced(t *testing.T, old ...*corev1.Pod) {
	t.Helper()
	for _, pod := range old {
		await(t, pod.Name+" to go", func(ctx context.Context) error {
			_, err := release(t).pods().Get(ctx, pod.Name, metav1.GetOptions{})
			return expect(apierrors.IsNotFound(err), "it is still there (%v)", err)
		})
	}
	webhookPods(t)
}

func rollingUpgradeFailsNoPod(t *testing.T) {
	old := webhookPods(t)
	whileCreatingPods(t, func() {
		upgrade(t, "--set-string", "webhook.annotations.revision="+string(old[0].UID))
		awaitReplaced(t, old...)
	})
}

func lossOfOneReplicaFailsNoPod(t *testing.T) {
	replicas := webhookPods(t)
	whileCreatingPods(t, func() {
		await(t, "the budget to allow an eviction", func(ctx context.Context) error {
			return release(t).pods().EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: replicas[0].Name}})
		})
		awaitReplaced(t, replicas[0])
	})
}

func outageBlocksOnlyOptedInNamespacesAndEnds(t *testing.T) {
	optedIn, other := newNamespace(t, contract.InjectEnabled), newNamespace(t, "")
	// The worst case: legate's own namespace is opted in.
	release(t).label(contract.InjectLabel, contract.InjectEnabled)
	defer func() {
		harness.Must(clients.kubectl(t.Context(), "label", "namespace", releaseNamespace, contract.InjectLabel+"-"))(t)
	}()
	cordon := func(verb string) {
		harness.Must(clients.kubectl(t.Context(), append([]string{verb}, clients.Nodes()...)...))(t)
	}

	// The cordon holds the replacements back for as long as the outage is examined.
	replicas := webhookPods(t)
	cordon("cordon")
	defer cordon("uncordon")
	for _, replica := range replicas {
		signal(t, replica, "container", "SIGKILL")
		release(t).forceDelete(replica)
	}
	await(t, "the webhook to be down", func(ctx context.Context) error {
		err := optedIn.admit(ctx)
		return expect(apierrors.IsInternalError(err), "creating a pod gave: %v", err)
	})
	require.ErrorContains(t, optedIn.admit(t.Context()), "failed calling webhook")

	bystander := newPod("bystander")
	bystander.Spec.NodeName = clients.mainNode()
	assert.False(t, isInjected(other.start(bystander)))
	optedOut := newPod("opted-out")
	optedOut.Labels[contract.InjectLabel] = contract.InjectDisabled
	assert.False(t, isInjected(optedIn.create(optedOut)))

	cordon("uncordon")
	webhookPods(t)
	await(t, "pods to be injected again", optedIn.admit)
	optedIn.requireWorkingToken(optedIn.start(newPod("after")), "app")
}

// spreadReplicas returns the replica on the main node, once the other is on the spare.
func spreadReplicas(t *testing.T) (survivor *corev1.Pod) {
	t.Helper()
	await(t, "one replica on each node", func(context.Context) error {
		replicas := webhookPods(t)
		if replicas[0].Spec.NodeName == replicas[1].Spec.NodeName {
			release(t).forceDelete(replicas[0])
			return fmt.Errorf("both were on %s", replicas[0].Spec.NodeName)
		}
		if survivor = replicas[0]; survivor.Spec.NodeName != clients.mainNode() {
			survivor = replicas[1]
		}
		return nil
	})
	return survivor
}
