package certs

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admissionapply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	certutil "k8s.io/client-go/util/cert"
)

const fieldManager = "legate-webhook"

// errNoConfiguration is usual for a moment: Helm makes the configuration last and deletes it first.
var errNoConfiguration = errors.New("waiting for the MutatingWebhookConfiguration")

// reconcile brings the Secret, then caBundle, then the leaf up to date.
//
// The configuration is read before the Secret and written conditionally, so a
// slow replica can never publish an older Secret than another already has.
func (s *Source) reconcile(ctx context.Context) error {
	configuration, err := s.opts.Admission.MutatingWebhookConfigurations().Get(ctx, s.opts.Configuration, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w %s", errNoConfiguration, s.opts.Configuration)
	} else if err != nil {
		return fmt.Errorf("reading the MutatingWebhookConfiguration %s: %w", s.opts.Configuration, err)
	}
	rec, err := s.syncSecret(ctx, configuration)
	if err != nil {
		return fmt.Errorf("the Secret %s/%s: %w", s.opts.Namespace, s.opts.Secret, err)
	}
	if err := s.publish(ctx, configuration, rec.bundle()); err != nil {
		return fmt.Errorf("setting caBundle of the MutatingWebhookConfiguration %s: %w", s.opts.Configuration, err)
	}
	s.caExpiry.Store(rec.current.cert.NotAfter.Unix())
	return s.replica.observe(rec, hostsOf(configuration), time.Now())
}

func (s *Source) syncSecret(ctx context.Context, configuration *admissionv1.MutatingWebhookConfiguration) (*record, error) {
	secrets := s.opts.Core.Secrets(s.opts.Namespace)
	secret, err := secrets.Get(ctx, s.opts.Secret, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	var data map[string][]byte
	switch {
	case missing:
	case err != nil:
		return nil, err
	case secret.Data == nil:
		data = map[string][]byte{}
	default:
		data = secret.Data
	}

	rec, why, err := s.replica.plan(data, bundledIn(configuration), hostsOf(configuration), time.Now())
	if err != nil || why == nil {
		return rec, err
	}
	if data, err = rec.encode(); err != nil {
		return nil, err
	}
	if missing {
		err = s.createSecret(ctx, data, configuration)
	} else {
		secret.Data = data
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, err
	}
	s.report(*why)
	return rec, nil
}

// createSecret applies, because RBAC can limit that to one name and cannot so
// limit a POST. Under a manager of its own, the apply conflicts with any CA that
// got there first. The owner has the Secret deleted with the release.
func (s *Source) createSecret(ctx context.Context, data map[string][]byte, owner *admissionv1.MutatingWebhookConfiguration) error {
	secret := coreapply.Secret(s.opts.Secret, s.opts.Namespace).WithData(data).WithOwnerReferences(
		metaapply.OwnerReference().WithAPIVersion(admissionv1.SchemeGroupVersion.String()).
			WithKind("MutatingWebhookConfiguration").WithName(owner.Name).WithUID(owner.UID))
	_, err := s.opts.Core.Secrets(s.opts.Namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: fieldManager + "-" + rand.Text()[:8]})
	return err
}

// publish patches caBundle alone, so that every other field stays Helm's.
func (s *Source) publish(ctx context.Context, configuration *admissionv1.MutatingWebhookConfiguration, bundle []byte) error {
	patch := admissionapply.MutatingWebhookConfiguration(configuration.Name).WithResourceVersion(configuration.ResourceVersion)
	for _, hook := range configuration.Webhooks {
		if !bytes.Equal(hook.ClientConfig.CABundle, bundle) {
			patch.WithWebhooks(admissionapply.MutatingWebhook().WithName(hook.Name).
				WithClientConfig(admissionapply.WebhookClientConfig().WithCABundle(bundle...)))
		}
	}
	if len(patch.Webhooks) == 0 {
		return nil
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = s.opts.Admission.MutatingWebhookConfigurations().Patch(ctx, configuration.Name, types.StrategicMergePatchType, body,
		metav1.PatchOptions{FieldManager: fieldManager})
	if last := s.replica.published; err == nil && last != nil && bytes.Equal(last.bundle(), bundle) {
		s.report(change{corev1.EventTypeWarning, "CABundleRestored",
			"Restored caBundle of " + configuration.Name + ". If this repeats, have whatever deploys the chart ignore that field"})
	}
	return err
}

// hostsOf lists the names under which the API server calls the webhook.
func hostsOf(configuration *admissionv1.MutatingWebhookConfiguration) []string {
	var hosts []string
	for _, hook := range configuration.Webhooks {
		if service := hook.ClientConfig.Service; service != nil {
			hosts = append(hosts, service.Name+"."+service.Namespace+".svc")
		} else if address, err := url.Parse(*hook.ClientConfig.URL); err == nil {
			hosts = append(hosts, address.Hostname())
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// bundledIn lists the CAs that the API server trusts now.
func bundledIn(configuration *admissionv1.MutatingWebhookConfiguration) []*x509.Certificate {
	var bundled []*x509.Certificate
	for _, hook := range configuration.Webhooks {
		if certs, err := certutil.ParseCertsPEM(hook.ClientConfig.CABundle); err == nil {
			bundled = append(bundled, certs...)
		}
	}
	return bundled
}
