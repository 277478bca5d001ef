package chart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// install is one release, from helm install to helm uninstall.
type install struct {
	*cluster
	consul   *harness.Consul
	values   []string
	replicas []*replica
}

func TestARelease(t *testing.T) {
	t.Parallel()
	in := &install{cluster: startCluster(t), consul: harness.NewConsul(t, harness.ConsulOptions{})}
	t.Run("every variant is accepted by the API server", in.acceptsEveryVariant)

	// An agent asks for its certificate at its own ports.server, and these servers are not on the default.
	_, rpcPort, _ := strings.Cut(harness.Must(in.consul.Client.Status().Leader())(t), ":")
	in.values = []string{read(t, harness.Must(in.consul.Values("shop", fmt.Sprintf(`
global:
  tls: {caCert: {file: null, value: %q}}
  acls: {bootstrapToken: {file: null, value: %q}}
  gossipEncryption: {file: null, value: %q}
client: {enabled: true, exposeGossipPorts: true, extraConfig: {client_addr: HOST_IP, bind_addr: HOST_IP, ports: {server: %s}}}
webhook: {shutdownDelay: 3s, timeoutSeconds: 30}`, in.consul.CA.PEM, in.consul.Token, in.consul.GossipKey, rpcPort)))(t))}
	in.helm(t, "install", in.values...)
	for _, mode := range []string{contract.InjectEnabled, contract.InjectSidecar} {
		require.NoError(t, in.CreateNamespace(t.Context(), mode, map[string]string{contract.InjectLabel: mode}, nil))
	}
	registrar := &replica{status: freeAddress(t)}
	registrar.Process = in.start(t, "server-acl-init", "-listen="+registrar.status)
	in.replicas = []*replica{in.startWebhook(t), in.startWebhook(t)}
	for _, r := range append([]*replica{registrar}, in.replicas...) {
		r.awaitReady(t)
	}
	in.route(in.replicas...)
	require.NoError(t, in.AwaitInjection(t.Context(), contract.InjectEnabled))

	t.Run("the selectors choose the pods", in.selectsPods)
	t.Run("the service accounts may do little", in.grantsLittle)
	t.Run("a node agent joins, and serves HTTPS that an app can verify", in.runsANodeAgent)
	t.Run("every alert reads a metric that is served", func(t *testing.T) {
		served := harness.Must(registrar.get(t.Context(), "/metrics"))(t) + harness.Must(in.replicas[0].get(t.Context(), "/metrics"))(t)
		for _, metric := range alertMetrics(t) {
			assert.Regexp(t, "\n"+metric+"[ {]", served)
		}
	})
	for _, r := range append([]*replica{registrar}, in.replicas...) {
		assert.NotRegexp(t, "(?i)forbidden", r.Output())
	}
	t.Run("an upgrade fails no pod and repeats no host port", in.upgrades)
	t.Run("with no replica only opted-in pods wait, and after an uninstall none does", in.uninstalls)
}

func (in *install) acceptsEveryVariant(t *testing.T) {
	for name, variant := range variants {
		kubectl := harness.Command{
			Path: harness.Must(harness.Program("kubectl"))(t), Env: []string{"HOME=" + t.TempDir()}, Stdin: render(t, sample(t), variant).text,
			Args: []string{"--kubeconfig", in.Kubeconfig, "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"},
		}
		assert.NoError(t, harness.Must(kubectl.Run(t.Context()))(t).Err(), name)
	}
}

// admit returns the names of the containers that a new pod is given.
func (in *install) admit(ctx context.Context, pod *corev1.Pod) (added []string, _ error) {
	pod, err := in.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	for _, container := range pod.Spec.InitContainers {
		added = append(added, container.Name)
	}
	return added, err
}

func labelled(namespace, label string) *corev1.Pod {
	pod := harness.AppPod(namespace, "probe")
	if label != "" {
		pod.Labels = map[string]string{contract.InjectLabel: label}
	}
	return pod
}

func (in *install) selectsPods(t *testing.T) {
	workload, sidecar := []string{contract.InitContainer}, []string{contract.InitContainer, contract.SidecarContainer}
	for _, c := range []struct {
		namespace, label string
		want             []string
	}{
		{"enabled", "", workload}, {"enabled", "sidecar", sidecar}, {"enabled", "disabled", nil},
		{"sidecar", "", sidecar}, {"sidecar", "enabled", workload}, {"sidecar", "disabled", nil},
		{namespace, "", nil}, {namespace, "enabled", nil}, {namespace, "sidecar", nil},
	} {
		assert.Equal(t, c.want, harness.Must(in.admit(t.Context(), labelled(c.namespace, c.label)))(t), "%+v", c)
	}
}

func (in *install) grantsLittle(t *testing.T) {
	for _, c := range []struct{ account, verb, group, resource, name string }{
		{"webhook", "get", "", "secrets", release + "-credentials"},
		{"webhook", "list", "", "secrets", ""},
		{"webhook", "create", "", "secrets", ""},
		{"webhook", "update", "", "configmaps", release + "-config"},
		{"webhook", "patch", "admissionregistration.k8s.io", "mutatingwebhookconfigurations", "another"},
		{"server-acl-init", "get", "", "secrets", release + "-webhook-ca"},
		{"server-acl-init", "create", "", "serviceaccounts/token", release + "-webhook"},
		{"client", "list", "", "pods", ""},
	} {
		resource, subresource, _ := strings.Cut(c.resource, "/")
		review := harness.Must(in.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + namespace + ":" + release + "-" + c.account,
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: c.verb, Group: c.group, Resource: resource, Subresource: subresource, Name: c.name,
				},
			},
		}, metav1.CreateOptions{}))(t)
		assert.False(t, review.Status.Allowed, "%+v", c)
	}
}

func (in *install) upgrades(t *testing.T) {
	var ports []string
	ctx, stop := context.WithCancel(t.Context())
	var creating sync.WaitGroup
	defer creating.Wait()
	defer stop()
	creating.Go(func() {
		// Fewer than the range holds, so that no port may repeat.
		for ctx.Err() == nil && len(ports) < 1900 {
			pod, err := in.Client.CoreV1().Pods("sidecar").Create(t.Context(), harness.AppPod("sidecar", fmt.Sprint("app-", len(ports))), metav1.CreateOptions{})
			if !assert.NoError(t, err) || !assert.NotEmpty(t, pod.Labels[contract.HostPortLabel]) {
				return
			}
			ports = append(ports, pod.Labels[contract.HostPortLabel])
			time.Sleep(20 * time.Millisecond)
		}
	})

	ca := in.secret(t, release+"-webhook-ca").Data
	in.helm(t, "upgrade", append(in.values, `{global: {extraLabels: {round: two}}, webhook: {timeoutSeconds: 29}}`)...)
	old, surge := in.replicas, in.startWebhook(t)
	surge.awaitReady(t)
	in.route(old[0], old[1], surge)

	// The API server still holds connections to these, which they must end in good order.
	in.route(surge)
	var stopping sync.WaitGroup
	for _, r := range old {
		stopping.Go(r.Stop)
	}
	stopping.Wait()
	require.NoError(t, harness.Await(t.Context(), "a pod through the new replica", func(ctx context.Context) error {
		if metrics, _ := surge.get(ctx, "/metrics"); !strings.Contains(metrics, `outcome="injected"`) {
			return errors.New("none yet")
		}
		return nil
	}))
	stop()
	creating.Wait()

	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ports))), len(ports))
	assert.Equal(t, ca, in.secret(t, release+"-webhook-ca").Data)
	assert.NotContains(t, surge.Output()+old[0].Output()+old[1].Output(), "CABundleRestored", "the upgrade left caBundle alone")
}

func (in *install) uninstalls(t *testing.T) {
	in.route()
	ctx := t.Context()
	for _, name := range []string{metav1.NamespaceSystem, namespace} {
		require.NoError(t, in.EnsureServiceAccount(ctx, name, "default"))
		harness.Must(in.Client.CoreV1().Namespaces().Patch(ctx, name, types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"labels":{%q:"enabled"}}}`, contract.InjectLabel), metav1.PatchOptions{}))(t)
	}
	require.NoError(t, in.EnsureServiceAccount(ctx, metav1.NamespaceDefault, "default"))
	// Since the labels were set in order, the API server has both once this one tells.
	require.NoError(t, harness.Await(ctx, "the webhook to fail closed", func(ctx context.Context) error {
		if _, err := in.admit(ctx, labelled(namespace, "")); err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
			return fmt.Errorf("the pod got %w", err)
		}
		return nil
	}))

	mirror := labelled("enabled", "")
	mirror.Annotations, mirror.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}, "node"
	unseen := []*corev1.Pod{mirror, labelled(metav1.NamespaceSystem, "enabled"), labelled(metav1.NamespaceDefault, "enabled"), labelled("sidecar", "disabled")}
	for _, own := range harness.Must(in.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{}))(t).Items {
		unseen = append(unseen, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: own.Name, Labels: own.Spec.Template.Labels}, Spec: own.Spec.Template.Spec})
	}
	for _, pod := range unseen {
		_, err := in.admit(ctx, pod)
		assert.NoError(t, err, "%s/%s", pod.Namespace, pod.Name)
	}

	// No garbage collector runs here, so this shows only that one would take the Secret.
	assert.Equal(t, "MutatingWebhookConfiguration", in.secret(t, release+"-webhook-ca").OwnerReferences[0].Kind)
	in.helm(t, "uninstall")
	require.NoError(t, harness.Await(ctx, "a pod", func(ctx context.Context) error {
		_, err := in.admit(ctx, labelled("enabled", ""))
		return err
	}))
}
