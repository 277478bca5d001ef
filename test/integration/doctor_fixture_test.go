package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/doctor"
	"github.com/legate-k8s/legate/test/harness"
)

// The patient is a release in a cluster of its own, since doctor sees every namespace.
const (
	patientName    contract.Cluster = "patient"
	patientRelease                  = "legate"
	patientWebhook                  = patientRelease + "-webhook"
)

type patient struct {
	*harness.Install
	// agent is a pod in the namespace shop, whose agent runs as process.
	agent   *harness.Pod
	process *harness.Process
}

// newPatient has the chart's own ConfigMap and Secret, beside a webhook on loopback.
func newPatient(t *testing.T, kube *harness.Kube, consul *harness.Consul) *patient {
	t.Helper()
	ctx := t.Context()
	require.NoError(t, kube.CreateNamespace(ctx, patientRelease, nil, nil))
	values := harness.Must(consul.Values(string(patientName)))(t)
	p := &patient{Install: harness.Must(harness.StartInstall(ctx, kube, consul, patientWebhook, values))(t)}
	t.Cleanup(p.Close)
	require.NoError(t, p.OptIn(ctx, "shop", contract.InjectEnabled, nil))
	require.NoError(t, kube.CreateNamespace(ctx, "plain", nil, nil))
	p.register(t)

	inline := harness.Must(consul.Values(string(patientName), fmt.Sprintf(
		`global: {tls: {caCert: {file: null, value: %q}}, acls: {bootstrapToken: {file: null, value: %q}}, gossipEncryption: {file: null, value: %q}}`,
		consul.CA.PEM, consul.Token, consul.GossipKey)))(t)
	rendered := doctorTool(t, "", "helm", "template", patientRelease, filepath.Join(harness.Must(harness.Root())(t), "charts", "legate"),
		"--namespace", patientRelease, "--values", inline, "--show-only", "templates/config.yaml")
	doctorApply(t, kube, rendered)
	harness.Must(kube.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(ctx, patientWebhook, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata": {"annotations": {"meta.helm.sh/release-namespace": %q}}}`, patientRelease), metav1.PatchOptions{}))(t)

	pod := harness.AgentPod("shop", "agent")
	pod.Annotations = map[string]string{contract.Prefix + "gossip-port": fmt.Sprint(harness.Must(harness.FreePort())(t))}
	p.agent = p.create(t, pod)
	require.NoError(t, p.agent.Init(ctx))
	p.process = harness.Must(p.agent.Start("consul"))(t)
	harness.Must(consul.AwaitAgent(ctx, p.process, patientName.NodeName("shop", "agent")))(t)
	p.reportInit(t, p.agent, doctorInitEnded(0, ""))
	return p
}

func doctorTool(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	command := harness.Command{Path: harness.Must(harness.Program(program))(t), Args: args, Stdin: stdin, Env: []string{"HOME=" + t.TempDir()}}
	result := harness.Must(command.Run(t.Context()))(t)
	require.NoError(t, result.Err())
	return result.Stdout
}

func doctorApply(t *testing.T, kube *harness.Kube, manifests string) {
	t.Helper()
	doctorTool(t, manifests, "kubectl", "--kubeconfig", kube.Kubeconfig, "create", "--validate=false", "-f", "-")
}

// register runs server-acl-init once, which also undoes a breakage.
func (p *patient) register(t *testing.T, flags ...string) {
	t.Helper()
	harness.Must(p.Register(context.Background(), append([]string{"-k8s-namespace", patientRelease}, flags...)...))(t)
}

func (p *patient) create(t *testing.T, pod *corev1.Pod) *harness.Pod {
	t.Helper()
	created := harness.Must(p.Node.Create(t.Context(), pod))(t)
	t.Cleanup(func() {
		created.Close()
		assert.NoError(t, p.Kube.DeletePod(context.Background(), created.Pod))
	})
	return created
}

func doctorInitEnded(code int32, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Message: message, FinishedAt: metav1.NewTime(time.Now().Add(-time.Hour)),
	}}
}

// reportInit writes the status that a kubelet would.
func (p *patient) reportInit(t *testing.T, pod *harness.Pod, state corev1.ContainerState) {
	t.Helper()
	pods := p.Kube.Client.CoreV1().Pods(pod.Namespace)
	stored := harness.Must(pods.Get(t.Context(), pod.Name, metav1.GetOptions{}))(t)
	stored.Status.PodIP, stored.Status.HostIP = pod.IP, p.Node.IP
	stored.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: contract.InitContainer, State: state}}
	harness.Must(pods.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{}))(t)
}

// with returns the flags that examine the patient as if it had these further values.
func (p *patient) with(t *testing.T, overlays ...string) []string {
	t.Helper()
	return []string{"--namespace", patientRelease, "--config", harness.Must(p.Consul.Values(string(patientName), overlays...))(t)}
}

// label merges JSON into a namespace's metadata, and undo when the test ends.
func (p *patient) label(t *testing.T, namespace, do, undo string) {
	t.Helper()
	patch := func(metadata string) {
		harness.Must(p.Kube.Client.CoreV1().Namespaces().Patch(context.Background(), namespace, types.MergePatchType,
			[]byte(`{"metadata": `+metadata+`}`), metav1.PatchOptions{}))(t)
	}
	patch(do)
	t.Cleanup(func() { patch(undo) })
}

// editWebhooks waits until the API server's calls have stopped working, and, when the test ends, until they work again.
func (p *patient) editWebhooks(t *testing.T, edit func(*admissionv1.MutatingWebhook)) {
	t.Helper()
	client := p.Kube.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	registered := harness.Must(client.Get(t.Context(), patientWebhook, metav1.GetOptions{}))(t)
	original := registered.DeepCopy()
	for i := range registered.Webhooks {
		edit(&registered.Webhooks[i])
	}
	original.ResourceVersion = harness.Must(client.Update(t.Context(), registered, metav1.UpdateOptions{}))(t).ResourceVersion
	t.Cleanup(func() {
		harness.Must(client.Update(context.Background(), original, metav1.UpdateOptions{}))(t)
		assert.NoError(t, p.Kube.AwaitInjection(context.Background(), "shop"))
	})
	require.NoError(t, harness.Await(t.Context(), "the edit to hold", func(ctx context.Context) error {
		pod, err := p.Kube.Client.CoreV1().Pods("shop").Create(ctx, harness.AppPod("shop", "probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && len(pod.Spec.InitContainers) > 0 {
			return errors.New("pods are still injected")
		}
		return nil
	}))
}

func (p *patient) editMethod(t *testing.T, changes map[string]any) {
	t.Helper()
	acl := p.Consul.Client.ACL()
	method, _, err := acl.AuthMethodRead(patientName.KubernetesMethod(), nil)
	require.NoError(t, err)
	edited := *method
	edited.Config = maps.Clone(method.Config)
	maps.Copy(edited.Config, changes)
	_, _, err = acl.AuthMethodUpdate(&edited, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, _, err := acl.AuthMethodUpdate(method, nil)
		assert.NoError(t, err)
	})
}

// publish replaces the gossip key that agents fetch, or with nil deletes it.
func (p *patient) publish(t *testing.T, key []byte) {
	t.Helper()
	kv := p.Consul.Client.KV()
	original, _, err := kv.Get(patientName.GossipKeyPath(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { harness.Must(kv.Put(original, nil))(t) })
	if key == nil {
		harness.Must(kv.Delete(original.Key, nil))(t)
	} else {
		harness.Must(kv.Put(&api.KVPair{Key: original.Key, Value: key}, nil))(t)
	}
}

// holdings is all that doctor could leave in Consul and in the cluster.
func (p *patient) holdings(t *testing.T) (held []string) {
	t.Helper()
	tokens, _, err := p.Consul.Client.ACL().TokenList(nil)
	require.NoError(t, err)
	for _, token := range tokens {
		held = append(held, "token "+token.AccessorID)
	}
	for _, member := range harness.Must(p.Consul.Client.Agent().Members(false))(t) {
		held = append(held, "member "+member.Name)
	}
	for _, pod := range harness.Must(p.Kube.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}))(t).Items {
		held = append(held, "pod "+pod.Name)
	}
	return held
}

// diagnosis is a report, with the exit code checked against it.
type diagnosis struct {
	doctor.Report
	raw string
}

func runDoctor(t *testing.T, kubeconfig string, args ...string) diagnosis {
	t.Helper()
	result := harness.Run(t, "legate", append([]string{"doctor", "--kubeconfig", kubeconfig, "-o", "json"}, args...)...)
	d := diagnosis{raw: result.Output}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &d.Report), result.Output)
	require.Equal(t, map[doctor.Status]int{doctor.OK: 0, doctor.Failed: 1, doctor.Unchecked: 3}[d.Status], result.ExitCode, result.Output)
	return d
}

func (p *patient) examine(t *testing.T, args ...string) diagnosis {
	t.Helper()
	d := runDoctor(t, p.Kube.Kubeconfig, args...)
	for _, secret := range []string{p.Consul.Token, p.Consul.GossipKey, "eyJhbGci"} {
		assert.NotContains(t, d.raw, secret)
	}
	return d
}

// firstCause returns "hop: code", or "" if nothing failed.
func (d diagnosis) firstCause() string {
	for _, hop := range d.Hops {
		if hop.Cause != nil {
			return hop.ID + ": " + hop.Cause.Code
		}
	}
	return ""
}

func (d diagnosis) hops(status doctor.Status) (ids []string) {
	for _, hop := range d.Hops {
		if hop.Status == status {
			ids = append(ids, hop.ID)
		}
	}
	return ids
}

// doctorTCPOnly stands in front of a port as a load balancer without UDP does.
func doctorTCPOnly(t *testing.T, target string) string {
	t.Helper()
	listener := harness.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", harness.Addr(harness.Must(harness.FreePort())(t))))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target); err == nil {
					defer server.Close()
					go func() { _, _ = io.Copy(server, conn) }()
					_, _ = io.Copy(conn, server)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func doctorFile(t *testing.T, path ...string) string {
	t.Helper()
	return string(harness.Must(os.ReadFile(filepath.Join(harness.Must(harness.Root())(t), filepath.Join(path...))))(t))
}
