package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

var reaping = []string{"-reap=true", "-reap-grace=1s"}

// awaitGracePeriod waits for more sweeps than a grace period has.
func (w watching) awaitGracePeriod() {
	w.t.Helper()
	w.awaitTicks("legate_reaper_last_sweep_timestamp_seconds", 7)
}

// pod creates a pod whose service account has its name.
func (r *registrar) pod(namespace, name string) *corev1.Pod {
	r.t.Helper()
	require.NoError(r.t, r.kube.EnsureServiceAccount(r.t.Context(), namespace, name))
	pod := harness.AppPod(namespace, name)
	pod.Spec.NodeName, pod.Spec.ServiceAccountName = "worker-1", name
	return harness.Must(r.kube.Client.CoreV1().Pods(namespace).Create(r.t.Context(), pod, metav1.CreateOptions{}))(r.t)
}

func metaOf(pod *corev1.Pod, attempt int) map[string]string {
	return map[string]string{
		contract.MetaPod: pod.Namespace + "/" + pod.Name, contract.MetaPodUID: string(pod.UID), contract.MetaAttempt: strconv.Itoa(attempt),
	}
}

func (r *registrar) loginWith(method string, pod *corev1.Pod, meta map[string]string) *api.ACLToken {
	r.t.Helper()
	return harness.Must(r.present(method, r.bearer(method, pod.Namespace, pod.Spec.ServiceAccountName), meta))(r.t)
}

func (r *registrar) loginAs(method string, pod *corev1.Pod, attempt int) *api.ACLToken {
	r.t.Helper()
	return r.loginWith(method, pod, metaOf(pod, attempt))
}

func TestReaperTakesStraysAndNoTokenThatALivePodHolds(t *testing.T) {
	r, ctx := newRegistrar(t, asJWT), t.Context()
	method, pods := r.cluster.JWTMethod(), r.kube.Client.CoreV1().Pods
	shop, leaving := r.optIn(uniqueName("shop"), nil), r.optIn(uniqueName("leaving"), nil)
	system, edge := r.unlabelled(uniqueName("system")), r.unlabelled(uniqueName("edge"))
	listed := []string{"-node-agent", system + "/agent", "-node-agent", edge + "/agent"}
	r.run(append(listed, "-node-agent", shop+"/unlisted")...)
	kept, strays := map[string]*api.ACLToken{}, map[*api.ACLToken]string{}

	web := r.pod(shop, "web")
	kept["the last attempt, which arrived first"] = r.loginAs(method, web, 30)
	strays[r.loginAs(method, web, 4)] = "superseded"
	kept["a repeat of the last attempt"] = r.loginAs(method, web, 30)

	deleted := r.pod(shop, "deleted")
	strays[r.loginAs(method, deleted, 1)] = "pod-gone"
	require.NoError(t, r.kube.DeletePod(ctx, deleted))

	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
		finished := r.pod(shop, strings.ToLower(string(phase)))
		strays[r.loginAs(method, finished, 1)] = "pod-gone"
		finished.Status.Phase = phase
		harness.Must(pods(shop).UpdateStatus(ctx, finished, metav1.UpdateOptions{}))(t)
	}

	// With its node dead, an evicted pod stays Terminating for good.
	stuck, stopping := r.pod(shop, "on-a-dead-node"), r.pod(shop, "stopping")
	strays[r.loginAs(method, stuck, 1)] = "pod-gone"
	kept["a pod that is still stopping"] = r.loginAs(method, stopping, 1)
	require.NoError(t, pods(shop).Delete(ctx, stuck.Name, *metav1.NewDeleteOptions(1)))
	require.NoError(t, pods(shop).Delete(ctx, stopping.Name, *metav1.NewDeleteOptions(3600)))

	predecessor := r.pod(shop, "db-0")
	strays[r.loginAs(method, predecessor, 2)] = "pod-gone"
	require.NoError(t, r.kube.DeletePod(ctx, predecessor))
	kept["a successor under the same name, with a slow clock"] = r.loginAs(method, r.pod(shop, "db-0"), 1)

	strays[r.loginWith(method, web, nil)] = "no-pod"
	tenant := r.pod(leaving, "tenant")
	strays[r.loginAs(method, tenant, 1)] = "not-granted"
	strays[r.loginAs(method, r.pod(shop, "unlisted"), 1)] = "not-granted"

	agent := r.pod(system, "agent")
	kept["a node agent in an unlabelled namespace"] = r.loginAs(method, agent, 1)
	strays[r.loginWith(method, r.pod(edge, "agent"), metaOf(agent, 99))] = "no-pod"
	strays[r.loginWith(method, tenant, metaOf(web, 99))] = "no-pod"
	strays[r.loginWith(method, tenant, map[string]string{
		contract.MetaPod: leaving + "/web", contract.MetaPodUID: string(web.UID), contract.MetaAttempt: "99",
	})] = "pod-gone"
	r.patchNamespace(leaving, "labels", contract.InjectLabel, "")

	neighbour := newRegistrar(t, asJWT)
	neighbour.run()
	kept["another installation's"] = neighbour.loginAs(neighbour.cluster.JWTMethod(), deleted, 1)
	kept["an operator's"] = r.tokenWith(`acl = "read"`)

	var listing string
	r.until("-dry-run to list every stray", func() bool {
		listing = r.run(append(listed, "-dry-run")...)
		return strings.Count(listing, "would delete token") == len(strays)
	})
	patient := r.watch(append(listed, "-reap=true", "-reap-grace=1h")...)
	r.until("a sweep", func() bool { return patient.metric("legate_reaper_last_sweep_timestamp_seconds") > 0 })
	counts := map[string]float64{}
	for token, reason := range strays {
		assert.Regexp(t, token.AccessorID+" of pod .*: "+reason, listing)
		assert.True(t, r.exists(token), "within its grace period")
		counts[reason]++
	}
	patient.Stop()

	w := r.watch(append(listed, reaping...)...)
	w.awaitGracePeriod()
	for token := range strays {
		assert.False(t, r.exists(token), token.Description)
	}
	for what, token := range kept {
		assert.True(t, r.exists(token), what)
	}
	for reason, count := range counts {
		assert.InDelta(t, count, w.metric(fmt.Sprintf("legate_tokens_reaped_total{reason=%q}", reason)), 0, reason)
	}
	r.until("the role of the namespace that left to go", func() bool { return r.objects()["role "+r.cluster.NamespaceRole(leaving)] == 0 })
}

func TestTokensThatLackOurRoleLiveAsLongAsTheirPods(t *testing.T) {
	r := newRegistrar(t, adopting)
	method := r.cluster.KubernetesMethod()
	r.consulK8sMethod(method, r.kube)
	client := r.pod(r.unlabelled(uniqueName("consul")), "consul-client")
	theirs := r.loginWith(method, client, map[string]string{"component": "client", "pod": client.Namespace + "/" + client.Name})

	shop := r.optIn(uniqueName("shop"), nil)
	w := r.watch(reaping...)
	orphan := r.loginAs(method, r.pod(shop, "web"), 1)
	harness.Must(r.consul.Client.ACL().RoleDelete(orphan.Roles[0].ID, nil))(t)
	w.awaitGracePeriod()
	assert.True(t, r.writesNode(theirs, "worker-1"))
	assert.True(t, r.writesService(orphan, "web-"+shop))

	require.NoError(t, r.kube.DeletePod(t.Context(), client))
	r.until("consul-k8s's token to go", func() bool { return !r.exists(theirs) })
}

func TestNothingIsDeletedWhileTheClusterCannotBeSeen(t *testing.T) {
	t.Parallel()
	kube := harness.NewKube(t)
	r := newRegistrarOn(t, kube, sharedConsul(t), asJWT)
	method := r.cluster.JWTMethod()
	r.optIn("shop", nil)
	w := r.watch(append(reaping, "-interval", "1h")...)
	// More than a page of pods, with the one that matters on the last.
	for i := range 510 {
		harness.Must(kube.Client.CoreV1().Pods("shop").Create(t.Context(), harness.AppPod("shop", fmt.Sprint("filler", i)), metav1.CreateOptions{}))(t)
	}
	live, bearer := r.loginAs(method, r.pod("shop", "web"), 1), r.bearer(method, "shop", "web")

	kube.APIServer.Kill()
	stray := harness.Must(r.present(method, bearer, nil))(t)
	before := r.objects()
	r.until("two grace periods of failed sweeps", func() bool { return strings.Count(w.Output(), "could not look for stray tokens") > 8 })
	assert.Equal(t, before, r.objects())

	require.NoError(t, kube.Restart(t.Context()))
	w.awaitGracePeriod()
	assert.False(t, r.exists(stray))
	assert.True(t, r.exists(live))
	r.awaitLogin(method, r.optIn("later", nil), "web")
}
