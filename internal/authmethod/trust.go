package authmethod

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterCA returns the CAs of the kubeconfig and of kube-root-ca.crt together:
// the first signs the address in use, and the second is the first to show a rotation.
func (k *Kube) clusterCA(ctx context.Context) (string, error) {
	bundle := string(k.config.CAData)
	published, err := k.Client.CoreV1().ConfigMaps(k.Namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	if err == nil {
		bundle += "\n" + published.Data["ca.crt"]
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("reading the cluster's CA from the ConfigMap %s/kube-root-ca.crt: %w", k.Namespace, err)
	}
	return certificates(bundle), nil
}

// certificates returns a bundle's certificates in one canonical form, so that equal sets compare equal.
func certificates(bundle string) string {
	var blocks []string
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			blocks = append(blocks, string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})))
		}
	}
	slices.Sort(blocks)
	return strings.Join(slices.Compact(blocks), "")
}

const jwksPath = "/openid/v1/jwks"

// signingKeys returns the public keys of the cluster's tokens, as PEM.
func (k *Kube) signingKeys(ctx context.Context) ([]string, error) {
	body, err := k.Client.CoreV1().RESTClient().Get().AbsPath(jwksPath).SetHeader("Accept", "*/*").DoRaw(ctx)
	var keys []string
	if err == nil {
		keys, err = parseJWKS(body)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's signing keys from %s: %w. Allow get on that path, or set authMethod.jwksURL", jwksPath, err)
	}
	return keys, nil
}

func parseJWKS(body []byte) ([]string, error) {
	var set jose.JSONWebKeySet
	if err := json.Unmarshal(body, &set); err != nil {
		return nil, err
	}
	if len(set.Keys) == 0 {
		return nil, errors.New("it lists no key")
	}
	var keys []string
	for _, key := range set.Keys {
		der, err := x509.MarshalPKIXPublicKey(key.Key)
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", key.KeyID, err)
		}
		keys = append(keys, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}
