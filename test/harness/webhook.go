package harness

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// Webhook is a running legate webhook.
type Webhook struct {
	*Process
	URL string
	CA  *CA
	// Client trusts CA.
	Client *http.Client
}

// StartWebhook runs legate webhook with a certificate of its own, and so with no cluster.
func (k *Kube) StartWebhook(ctx context.Context, values string) (*Webhook, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	ca, err := NewCA("webhook")
	if err != nil {
		return nil, err
	}
	pair, err := ca.Issue(Loopback)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(k.dir, "webhook-")
	if err != nil {
		return nil, err
	}
	if _, _, err := pair.Write(dir); err != nil {
		return nil, err
	}
	command, err := Legate("legate", "webhook", "--config", values, "--listen", Addr(port), "--cert-dir", dir)
	if err != nil {
		return nil, err
	}
	w := &Webhook{URL: "https://" + Addr(port), CA: ca, Client: &http.Client{Transport: &http.Transport{TLSClientConfig: ca.TLSConfig()}}}
	if w.Process, err = command.Start(); err != nil {
		return nil, err
	}
	err = w.Await(ctx, "the webhook", func(ctx context.Context) error {
		_, err := Get(ctx, w.Client, w.URL+"/readyz")
		return err
	})
	if err != nil {
		w.Kill()
		return nil, err
	}
	return w, nil
}

// WebhookLabel on a namespace names the webhook that serves it, so that
// several can share a cluster.
const WebhookLabel = "harness.test/webhook"

// RegisterWebhook has the API server call the webhook at url for new pods, as
// the chart does, in the opted-in namespaces whose WebhookLabel is name.
// It takes effect a moment later.
func (k *Kube) RegisterWebhook(ctx context.Context, name, url string, ca *CA) error {
	config := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for mode, path := range map[string]string{contract.InjectEnabled: contract.MutatePath, contract.InjectSidecar: contract.MutateSidecarPath} {
		config.Webhooks = append(config.Webhooks, admissionv1.MutatingWebhook{
			Name:         mode + ".legate.consul",
			ClientConfig: admissionv1.WebhookClientConfig{URL: new(url + path), CABundle: ca.PEM},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{contract.InjectLabel: mode, WebhookLabel: name}},
			FailurePolicy:           new(admissionv1.Fail),
			SideEffects:             new(admissionv1.SideEffectClassNoneOnDryRun),
			ReinvocationPolicy:      new(admissionv1.IfNeededReinvocationPolicy),
			TimeoutSeconds:          new(int32(30)),
			AdmissionReviewVersions: []string{"v1"},
		})
	}
	_, err := k.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, config, metav1.CreateOptions{})
	return err
}

// AwaitInjection waits until the webhook sees a namespace's pods. It asks for a
// refusal, because under some settings a plain pod gets no patch.
func (k *Kube) AwaitInjection(ctx context.Context, namespace string) error {
	const unknown = contract.Prefix + "harness-probe"
	probe := AppPod(namespace, "probe")
	probe.Annotations = map[string]string{unknown: ""}
	return Await(ctx, "the webhook to serve namespace "+namespace, func(ctx context.Context) error {
		_, err := k.Client.CoreV1().Pods(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		switch {
		case err == nil:
			return errors.New("it was not called")
		case strings.Contains(err.Error(), unknown):
			return nil
		}
		return err
	})
}
