package certs_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	certutil "k8s.io/client-go/util/cert"

	"github.com/legate-k8s/legate/internal/certs"
	"github.com/legate-k8s/legate/test/harness"
)

const name = "webhook"

// fleet is several replicas behind one address, called by a real API server.
type fleet struct {
	*harness.Kube
	t       *testing.T
	sources []*certs.Source
	events  *record.FakeRecorder
	calls   atomic.Int64
}

func startFleet(t *testing.T, replicas int) *fleet {
	f := &fleet{Kube: harness.NewKube(t), t: t, events: record.NewFakeRecorder(1000)}
	require.NoError(t, f.CreateNamespace(t.Context(), name, nil, nil))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for range replicas {
		source := certs.NewSource(certs.Options{
			Core: f.Client.CoreV1(), Admission: f.Client.AdmissionregistrationV1(), Events: f.events, Log: slog.New(slog.DiscardHandler),
			Namespace: name, Secret: name, Configuration: name, Overlap: 16 * time.Second,
		})
		f.sources = append(f.sources, source)
		running.Go(func() { source.Run(t.Context()) })
	}

	// Every call is a new handshake, with the next replica.
	var turn atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(f.allow))
	server.Config.SetKeepAlivesEnabled(false)
	server.Listener = tls.NewListener(server.Listener, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return f.sources[int(turn.Add(1))%replicas].GetCertificate(hello)
		},
	})
	server.Start()
	t.Cleanup(server.Close)

	// The replicas are all waiting for this, so they race to make the CA.
	harness.Must(f.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name:         "test.legate.consul",
			ClientConfig: admissionv1.WebhookClientConfig{URL: new("https://" + server.Listener.Addr().String())},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
		}},
	}, metav1.CreateOptions{}))(t)
	return f
}

func (f *fleet) allow(w http.ResponseWriter, r *http.Request) {
	var review reviewv1.AdmissionReview
	if assert.NoError(f.t, json.NewDecoder(r.Body).Decode(&review)) {
		f.calls.Add(1)
		review.Response = &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(f.t, json.NewEncoder(w).Encode(review))
	}
}

// createPod fails unless the API server called the webhook for it.
func (f *fleet) createPod(ctx context.Context) error {
	before := f.calls.Load()
	_, err := f.Client.CoreV1().Pods(name).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "app-"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && f.calls.Load() == before {
		return errors.New("the webhook was not called")
	}
	return err
}

func (f *fleet) bundle() []byte {
	configurations := f.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	return harness.Must(configurations.Get(f.t.Context(), name, metav1.GetOptions{}))(f.t).Webhooks[0].ClientConfig.CABundle
}

// awaitNewCA returns the Secret's CA, once that is not old and signs every leaf.
func (f *fleet) awaitNewCA(old []byte, meanwhile func()) (ca []byte) {
	require.NoError(f.t, harness.Await(f.t.Context(), "a new CA", func(ctx context.Context) error {
		meanwhile()
		secret, err := f.Client.CoreV1().Secrets(name).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if ca = secret.Data["ca.crt"]; bytes.Equal(ca, old) {
			return errors.New("the CA is the old one")
		}
		parsed, err := certutil.ParseCertsPEM(ca)
		for _, source := range f.sources {
			var leaf *tls.Certificate
			if err == nil {
				leaf, err = source.GetCertificate(nil)
			}
			if err == nil {
				err = leaf.Leaf.CheckSignatureFrom(parsed[0])
			}
		}
		return err
	}))
	return ca
}

// awaitEvents checks the reasons of the next events. Each is one replica's, however many raced.
func (f *fleet) awaitEvents(reasons ...string) {
	for _, reason := range reasons {
		select {
		case event := <-f.events.Events:
			require.Equal(f.t, reason, strings.Fields(event)[1], event)
		case <-time.After(harness.Patience):
			f.t.Fatalf("no event %s", reason)
		}
	}
}

func TestCertificatesIssueRotateAndHealUnderARealAPIServer(t *testing.T) {
	f, ctx := startFleet(t, 3), t.Context()
	secrets := f.Client.CoreV1().Secrets(name)

	t.Log("replicas that start together serve under one CA")
	first := f.awaitNewCA(nil, func() {})
	f.awaitEvents("CACreated")
	require.Equal(t, first, f.bundle())
	require.NoError(t, harness.Await(ctx, "a first pod", f.createPod))
	require.WithinDuration(t, time.Now().AddDate(1, 0, 0), f.sources[0].CAExpiry(), 48*time.Hour)

	t.Log("no pod creation fails while a deleted Secret, then a corrupt one, is replaced")
	createPods := func() {
		for range f.sources {
			require.NoError(t, f.createPod(ctx))
		}
	}
	require.NoError(t, secrets.Delete(ctx, name, metav1.DeleteOptions{}))
	second := f.awaitNewCA(first, createPods)
	require.Contains(t, string(f.bundle()), string(first))
	harness.Must(secrets.Patch(ctx, name, types.MergePatchType, []byte(`{"stringData":{"ca.key":"damaged"}}`), metav1.PatchOptions{}))(t)
	third := f.awaitNewCA(second, createPods)

	t.Log("nor while the old CAs are retired")
	onlyThird := func(context.Context) error {
		if bundle := f.bundle(); !bytes.Equal(bundle, third) {
			return fmt.Errorf("caBundle is %q", bundle)
		}
		return nil
	}
	require.NoError(t, harness.Await(ctx, "retirement", func(ctx context.Context) error { createPods(); return onlyThird(ctx) }))
	createPods()
	f.awaitEvents("CAReplaced", "CAReplaced", "CARetired")

	t.Log("a cleared caBundle is restored, with the same CA")
	harness.Must(f.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(ctx, name, types.JSONPatchType,
		[]byte(`[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`), metav1.PatchOptions{}))(t)
	require.NoError(t, harness.Await(ctx, "caBundle", onlyThird))
	f.awaitEvents("CABundleRestored")
	require.NoError(t, harness.Await(ctx, "a pod", f.createPod))

	t.Log("a Secret in a newer format is reported and kept, and the replicas serve on")
	harness.Must(secrets.Patch(ctx, name, types.MergePatchType, []byte(`{"stringData":{"format":"2"}}`), metav1.PatchOptions{}))(t)
	f.awaitEvents("CertificateSyncFailed", "CertificateSyncFailed", "CertificateSyncFailed")
	require.ErrorContains(t, f.sources[0].Err(), "format 2")
	require.Equal(t, third, harness.Must(secrets.Get(ctx, name, metav1.GetOptions{}))(t).Data["ca.crt"])
	createPods()
}
