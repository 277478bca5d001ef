// Package clientcert keeps a copy of Consul's client certificate in each opted-in
// namespace. A pod needs it before its login, so it cannot come from Consul, and
// its key may not stand in a pod's spec.
package clientcert

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// copyLabel marks a Secret as legate's to overwrite and delete.
const copyLabel = contract.Prefix + "client-cert"

// Copier reads the certificate afresh for each Sync.
type Copier struct {
	Values *config.Values
	Client kubernetes.Interface
}

// Wants reports whether a namespace's pods mount the copy.
func Wants(namespace metav1.Object) bool {
	mode := namespace.GetLabels()[contract.InjectLabel]
	return namespace.GetDeletionTimestamp() == nil && (mode == contract.InjectEnabled || mode == contract.InjectSidecar)
}

// Sync makes one namespace's copy right, or deletes it if it is not wanted.
func (c *Copier) Sync(ctx context.Context, namespace string, wanted bool) error {
	secrets := c.Client.CoreV1().Secrets(namespace)
	have, err := secrets.Get(ctx, contract.ClientCertSecret, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	switch {
	case err != nil && !missing:
		return err
	case !missing && have.Labels[copyLabel] == "":
		return nil // The namespace brings a certificate of its own.
	case !wanted && missing:
		return nil
	case !wanted:
		return secrets.Delete(ctx, have.Name, *metav1.NewRVDeletionPrecondition(have.ResourceVersion))
	}

	data, err := c.read()
	switch {
	case err != nil:
		return fmt.Errorf("keeping the copy as it is: %w", err)
	case missing:
		_, err = secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: contract.ClientCertSecret, Labels: map[string]string{copyLabel: "copy"}},
			Type:       corev1.SecretTypeTLS, Data: data,
		}, metav1.CreateOptions{})
	case !maps.EqualFunc(have.Data, data, bytes.Equal):
		have.Data = data
		_, err = secrets.Update(ctx, have, metav1.UpdateOptions{})
	}
	return err
}

func (c *Copier) read() (map[string][]byte, error) {
	cert, key, err := c.Values.ClientCertificate()
	if err != nil {
		return nil, err
	}
	if _, err := tls.X509KeyPair([]byte(cert), []byte(key)); err != nil {
		return nil, fmt.Errorf("global.tls.clientCert and clientKey are not a pair: %w", err)
	}
	return map[string][]byte{corev1.TLSCertKey: []byte(cert), corev1.TLSPrivateKeyKey: []byte(key)}, nil
}
