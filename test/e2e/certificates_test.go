//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	webhookHost = webhookName + "." + releaseNamespace + ".svc"
	// ownSecret is written as cert-manager would write it. cert-manager itself is not run.
	ownSecret = "issued-elsewhere"
)

// caBundle returns what the API server trusts, which is the same for every route.
func caBundle(ctx context.Context) ([]byte, error) {
	config, err := clients.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, webhookName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	bundle := config.Webhooks[0].ClientConfig.CABundle
	for _, webhook := range config.Webhooks {
		if len(bundle) == 0 || !bytes.Equal(webhook.ClientConfig.CABundle, bundle) {
			return nil, fmt.Errorf("the caBundle of %s is empty, or differs from the others", webhook.Name)
		}
	}
	return bundle, nil
}

// servedChain shakes hands with one replica, trusting only the bundle.
func servedChain(ctx context.Context, replica *corev1.Pod, bundle []byte) ([]*x509.Certificate, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	forward := exec.CommandContext(ctx, "kubectl", "--kubeconfig", clients.Kubeconfig(), "--cache-dir", scratch,
		"port-forward", "--address", "127.0.0.1", "-n", replica.Namespace, replica.Name, ":10250")
	stdout, err := forward.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := forward.Start(); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = forward.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("forwarding a port to %s: %w", replica.Name, err)
	}

	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: webhookHost, MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(bundle)
	conn, err := new(tls.Dialer{Config: config}).DialContext(ctx, "tcp", regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().VerifiedChains[0], nil //nolint:forcetypeassert // as tls.Dialer promises
}

func countCAs(bundle []byte) int { return bytes.Count(bundle, []byte("BEGIN CERTIFICATE")) }

// The replicas started together, when the chart was installed.
func replicasServeUnderOneCA(t *testing.T) {
	bundle := harness.Must(caBundle(t.Context()))(t)
	require.Equal(t, 1, countCAs(bundle))
	for _, replica := range webhookPods(t) {
		harness.Must(servedChain(t.Context(), replica, bundle))(t)
	}
}

func caRotationFailsNoPod(t *testing.T) {
	old := harness.Must(caBundle(t.Context()))(t)
	whileCreatingPods(t, func() {
		require.NoError(t, clients.CoreV1().Secrets(releaseNamespace).Delete(t.Context(), webhookName+"-ca", metav1.DeleteOptions{}))
		await(t, "a bundle with a new CA alone", func(ctx context.Context) error {
			bundle, err := caBundle(ctx)
			return errors.Join(err, expect(countCAs(bundle) == 1 && !bytes.Equal(bundle, old), "it holds %d, the old one too", countCAs(bundle)))
		})
	})
	replicasServeUnderOneCA(t)
}

func clearedCABundleIsRestored(t *testing.T) {
	before := harness.Must(caBundle(t.Context()))(t)
	configs := clients.AdmissionregistrationV1().MutatingWebhookConfigurations()
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		config := harness.Must(configs.Get(t.Context(), webhookName, metav1.GetOptions{}))(t)
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig.CABundle = nil
		}
		_, err := configs.Update(t.Context(), config, metav1.UpdateOptions{})
		return err
	}))

	await(t, "the bundle to be restored", func(ctx context.Context) error {
		bundle, err := caBundle(ctx)
		return errors.Join(err, expect(bytes.Equal(bundle, before), "it differs"))
	})
	await(t, "pods to be injected", newNamespace(t, contract.InjectEnabled).admit)
}

// issue plays cert-manager's part, and returns the certificate as DER.
func issue(t *testing.T, ca *harness.CA) []byte {
	t.Helper()
	pair := harness.Must(ca.Issue(webhookHost))(t)
	putSecret(t, ownSecret, map[string]string{"ca.crt": string(ca.PEM), "tls.crt": string(pair.Cert), "tls.key": string(pair.Key)})
	block, _ := pem.Decode(pair.Cert)
	return block.Bytes
}

func renewedCertificateIsServedWithoutARestart(t *testing.T, ca *harness.CA) {
	t.Helper()
	replicas := webhookPods(t)
	renewed := issue(t, ca)
	for _, replica := range replicas {
		await(t, replica.Name+" to serve the new certificate", func(ctx context.Context) error {
			chain, err := servedChain(ctx, replica, ca.PEM)
			if err != nil {
				return err
			}
			return expect(bytes.Equal(chain[0].Raw, renewed), "it serves the old one")
		})
		now := release(t).awaitPod(replica.Name, "ready", isReady)
		assert.Equal(t, replica.Status.ContainerStatuses[0].ContainerID, now.Status.ContainerStatuses[0].ContainerID)
	}
	require.NoError(t, newNamespace(t, contract.InjectEnabled).admit(t.Context()))
}
