package integration

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// breakage breaks one thing until its test ends, and returns any flags that doctor needs to see it.
type breakage struct {
	name, want string
	do         func(*testing.T) []string
}

// inValues is a breakage of the settings alone.
func (p *patient) inValues(format string, args ...any) func(*testing.T) []string {
	return func(t *testing.T) []string { return p.with(t, fmt.Sprintf(format, args...)) }
}

func inPlace(do func(*testing.T)) func(*testing.T) []string {
	return func(t *testing.T) []string {
		do(t)
		return nil
	}
}

func (p *patient) clusterBreakages(strange *harness.CA, closed string) []breakage {
	hook := func(edit func(*admissionv1.MutatingWebhook)) func(*testing.T) []string {
		return inPlace(func(t *testing.T) { p.editWebhooks(t, edit) })
	}
	shop := func(do, undo string) func(*testing.T) []string {
		return inPlace(func(t *testing.T) { p.label(t, "shop", do, undo) })
	}
	const enabled = `{"labels": {"legate.consul/inject": "enabled"}}`
	return []breakage{
		{"MissingSecret", "installation: bad-credential", p.inValues(`global: {tls: {caCert: {file: null, secretName: gone}}}`)},
		{"WebhookReplaced", "webhook-registration: webhook-missing", hook(func(h *admissionv1.MutatingWebhook) {
			h.Name, h.Rules = h.Name+".test", nil
		})},
		{"WebhookFailsOpen", "webhook-registration: webhook-fails-open", hook(func(h *admissionv1.MutatingWebhook) {
			h.FailurePolicy, h.ClientConfig.CABundle = new(admissionv1.Ignore), strange.PEM
		})},
		{"StaleCABundle", "webhook-call: stale-ca-bundle", hook(func(h *admissionv1.MutatingWebhook) { h.ClientConfig.CABundle = strange.PEM })},
		{"DamagedCABundle", "webhook-call: stale-ca-bundle", hook(func(h *admissionv1.MutatingWebhook) { h.ClientConfig.CABundle = []byte("x") })},
		{"WebhookCertificateForAnotherName", "webhook-call: webhook-certificate", hook(func(h *admissionv1.MutatingWebhook) {
			*h.ClientConfig.URL = strings.Replace(*h.ClientConfig.URL, harness.Loopback, "localhost", 1)
		})},
		{"WebhookDown", "webhook-call: webhook-unreachable", hook(func(h *admissionv1.MutatingWebhook) {
			*h.ClientConfig.URL = strings.Replace(*h.ClientConfig.URL, p.Webhook.URL, "https://"+closed, 1)
		})},
		{"WebhookSelectsNothing", "webhook-call: webhook-not-called", hook(func(h *admissionv1.MutatingWebhook) {
			h.NamespaceSelector.MatchLabels["team"] = "none"
		})},
		{"MisspeltLabel", "namespace-labels: bad-namespace", shop(`{"labels": {"legate.consul/inject": "true"}}`, enabled)},
		{"NothingOptedIn", "namespace-labels: no-namespace", shop(`{"labels": {"legate.consul/inject": null}}`, enabled)},
		{"LabelledSinceTheLastRun", "binding-rules: rules-out-of-step", inPlace(func(t *testing.T) {
			p.label(t, "plain", fmt.Sprintf(`{"labels": {"legate.consul/inject": "enabled", %q: %q}}`, harness.WebhookLabel, patientWebhook), `{"labels": null}`)
			require.NoError(t, p.Kube.AwaitInjection(t.Context(), "plain"))
		})},
		{"MissingRole", "binding-rules: missing-role", inPlace(func(t *testing.T) {
			t.Cleanup(func() { p.register(t) })
			p.label(t, "shop", `{"annotations": {"legate.consul/roles": "absent"}}`, `{"annotations": null}`)
			p.register(t)
		})},
		{"SharedBareServiceName", "service-names: shared-service-name", inPlace(func(t *testing.T) {
			t.Cleanup(func() { p.register(t) })
			const bare = `"annotations": {"legate.consul/bare-service-names": "true"}`
			p.label(t, "shop", "{"+bare+"}", `{"annotations": null}`)
			p.label(t, "plain", fmt.Sprintf(`{%s, "labels": {"legate.consul/inject": "enabled", %q: %q}}`, bare, harness.WebhookLabel, patientWebhook),
				`{"labels": null, "annotations": null}`)
			require.NoError(t, p.Kube.AwaitInjection(t.Context(), "plain"))
			p.register(t)
			require.Empty(t, p.examine(t).firstCause(), "default accounts are not shared until pods use both")
			for _, namespace := range []string{"shop", "plain"} {
				require.NoError(t, p.Kube.EnsureServiceAccount(t.Context(), namespace, "web"))
			}
		})},
	}
}

func (p *patient) consulBreakages(strange *harness.CA, closed string) []breakage {
	server := p.Consul.Servers[0]
	return []breakage{
		{"WrongAddress", "consul-address: unreachable", p.inValues(`externalServers: {hosts: [%q]}`, closed)},
		{"OneServerOfTwoDown", "consul-address: unreachable", p.inValues(`externalServers: {hosts: [%q, %q]}`, server.Addr(), closed)},
		{"NoServersBehindTheService", "consul-address: no-servers", p.inValues(`externalServers: {hosts: [gone.legate.svc]}`)},
		{"HTTPToHTTPS", "consul-address: wrong-scheme", p.inValues(`global: {tls: {enabled: false, enableAutoEncrypt: false}}`)},
		{"WrongCA", "consul-tls: untrusted-server", p.inValues(`global: {tls: {caCert: {file: null, value: %q}}}`, strange.PEM)},
		{"WrongServerName", "consul-tls: wrong-server-name", p.inValues(`externalServers: {tlsServerName: other.test}`)},
		{"WrongDatacenter", "consul-leader: wrong-datacenter", p.inValues(`global: {datacenter: dc9}`)},
		{"RevokedOperator", "consul-token: token-not-found", p.inValues(`global: {acls: {bootstrapToken: {file: null, value: 00000000-1111-2222-3333-444444444444}}}`)},
		{"NoMethod", "auth-method: no-method", p.inValues(`authMethod: {name: never-made}`)},
		{"AnotherInstallationsMethod", "auth-method: foreign-method", p.inValues(`{global: {name: rival}, authMethod: {name: %s}}`, patientName.KubernetesMethod())},
	}
}

func (p *patient) loginBreakages(strange *harness.CA, closed string) []breakage {
	method := func(changes map[string]any) func(*testing.T) []string {
		return inPlace(func(t *testing.T) { p.editMethod(t, changes) })
	}
	const reviewer = string(patientName) + "-legate-reviewer"
	return []breakage{
		{"InClusterHost", "auth-method: in-cluster-host", method(map[string]any{"Host": "https://kubernetes.default.svc"})},
		{"WrongHost", "login: wrong-host", inPlace(func(t *testing.T) { p.editMethod(t, map[string]any{"Host": otherKube(t).URL}) })},
		{"WrongHostWithItsCA", "login: wrong-host", inPlace(func(t *testing.T) {
			p.editMethod(t, map[string]any{"Host": otherKube(t).URL, "CACert": string(otherKube(t).CA.PEM)})
		})},
		{"WrongCAInTheMethod", "login: stale-method-ca", method(map[string]any{"CACert": string(strange.PEM)})},
		{"HostRefuses", "login: host-unreachable", method(map[string]any{"Host": "https://" + closed})},
		{"ReviewerWithoutRights", "login: reviewer-forbidden", inPlace(func(t *testing.T) {
			p.editMethod(t, map[string]any{"ServiceAccountJWT": harness.Must(p.Kube.Token(t.Context(), "plain", "default"))(t)})
		})},
		{"RevokedReviewer", "login: reviewer-revoked", inPlace(func(t *testing.T) {
			// A token that was never used, since the API server remembers a good one for ten seconds.
			p.editMethod(t, map[string]any{"ServiceAccountJWT": harness.Must(p.Kube.Token(t.Context(), patientRelease, reviewer))(t)})
			require.NoError(t, p.Kube.Client.CoreV1().ServiceAccounts(patientRelease).Delete(t.Context(), reviewer, metav1.DeleteOptions{}))
		})},
	}
}

func (p *patient) agentBreakages(closed string) []breakage {
	agentPod := func(t *testing.T) *harness.Pod { return p.create(t, harness.AgentPod("shop", uniqueName("agent"))) }
	return []breakage{
		{"WrongJoinPort", "gossip-tcp: gossip-tcp-blocked", p.inValues(`client: {join: [%q]}`, closed)},
		{"WrongGossipKey", "gossip-key: wrong-gossip-key", inPlace(func(t *testing.T) {
			p.publish(t, []byte(base64.StdEncoding.EncodeToString(make([]byte, 32))))
		})},
		{"WrongGossipKeyNotYetPublished", "gossip-key: wrong-gossip-key",
			p.inValues(`global: {gossipEncryption: {file: null, value: %q}}`, base64.StdEncoding.EncodeToString(make([]byte, 32)))},
		{"NoGossipKey", "gossip-key: wrong-gossip-key", p.inValues(`global: {gossipEncryption: null}`)},
		{"UnpublishedGossipKey", "gossip-key: gossip-key-missing", inPlace(func(t *testing.T) { p.publish(t, nil) })},
		{"UDPDroppedWhileTCPPasses", "gossip-udp: gossip-udp-dropped", func(t *testing.T) []string {
			balancer := doctorTCPOnly(t, harness.Addr(p.Consul.Servers[0].SerfPort))
			return append(p.with(t, fmt.Sprintf(`client: {join: [%q]}`, balancer)), "--timeout", "5s")
		}},
		{"WrongDomain", "rpc: rpc-untrusted", p.inValues(`global: {domain: other}`)},
		{"AgentsWithoutCertificates", "rpc: rpc-needs-certificate", p.inValues(`global: {tls: {enableAutoEncrypt: false}}`)},
		{"AgentNeverJoined", "agents: agent-missing", inPlace(func(t *testing.T) { p.reportInit(t, agentPod(t), doctorInitEnded(0, "")) })},
		{"AgentCannotLogIn", "agents: agent-not-started", inPlace(func(t *testing.T) { p.reportInit(t, agentPod(t), doctorInitEnded(1, "")) })},
		{"TokenOfADeletedPod", "tokens: stray-tokens", inPlace(func(t *testing.T) {
			pod := harness.Must(p.Node.Create(t.Context(), harness.AppPod("shop", "short-lived")))(t)
			require.NoError(t, pod.Init(t.Context()))
			require.NoError(t, p.Kube.DeletePod(t.Context(), pod.Pod))
			token := harness.Must(pod.Token())(t)
			t.Cleanup(func() { harness.Must(p.Consul.Client.ACL().Logout(&api.WriteOptions{Token: token}))(t) })
		})},
		{"HostPortsUnderPodSecurity", "pod-security: pod-security", func(t *testing.T) []string {
			const exposed = `client: {exposeGossipPorts: true}`
			p.serveSidecarsWith(t, harness.Must(p.Consul.Values(string(patientName), exposed))(t))
			p.label(t, "shop", `{"labels": {"legate.consul/inject": "sidecar", "pod-security.kubernetes.io/enforce": "baseline"}}`,
				`{"labels": {"legate.consul/inject": "enabled", "pod-security.kubernetes.io/enforce": null}}`)
			require.NoError(t, harness.Await(t.Context(), "a refusal", func(ctx context.Context) error {
				_, err := p.Kube.Client.CoreV1().Pods("shop").Create(ctx, harness.AppPod("shop", "probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				if err == nil || !strings.Contains(err.Error(), "PodSecurity") {
					return fmt.Errorf("the answer is %w", err)
				}
				return nil
			}))
			return nil
		}},
	}
}

// serveSidecarsWith sends the sidecar route to a second webhook with other values.
func (p *patient) serveSidecarsWith(t *testing.T, values string) {
	t.Helper()
	second := harness.Must(p.Kube.StartWebhook(t.Context(), values))(t)
	t.Cleanup(second.Kill)
	client := p.Kube.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	point := func(to *harness.Webhook) {
		registered := harness.Must(client.Get(context.Background(), patientWebhook, metav1.GetOptions{}))(t)
		for i, hook := range registered.Webhooks {
			if strings.HasSuffix(*hook.ClientConfig.URL, contract.MutateSidecarPath) {
				registered.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{URL: new(to.URL + contract.MutateSidecarPath), CABundle: to.CA.PEM}
			}
		}
		_, err := client.Update(context.Background(), registered, metav1.UpdateOptions{})
		assert.NoError(t, err)
	}
	point(second)
	t.Cleanup(func() { point(p.Webhook) })
}
