package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/state"
)

const defaultSecretKey = "token"

// secrets keeps tokens in the Secrets of one namespace. It reads them uncached,
// so that the controller may not list Secrets.
type secrets struct {
	reader    client.Reader
	writer    client.Writer
	namespace string
}

func (s *secrets) Given(ctx context.Context, d *state.Document) (string, error) {
	from := d.TokenSpec().SecretFrom
	if from.SecretName == "" {
		if from.File != "" {
			return "", errors.New("the controller reads no file: set spec.secretFrom.secretName too")
		}
		return "", nil
	}
	var secret corev1.Secret
	if err := s.reader.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: from.SecretName}, &secret); err != nil {
		return "", fmt.Errorf("reading the Secret %s/%s: %w", s.namespace, from.SecretName, err)
	}
	key := cmp.Or(from.SecretKey, defaultSecretKey)
	given := strings.TrimSpace(string(secret.Data[key]))
	if given == "" {
		return "", fmt.Errorf("the Secret %s/%s has nothing under the key %s", s.namespace, from.SecretName, key)
	}
	return given, nil
}

// destination has no name for a secret that was given, unless one is declared.
func destination(d *state.Document) (name, key string) {
	spec := d.TokenSpec()
	if name = spec.DeliverTo.SecretName; name == "" && spec.SecretFrom.SecretName == "" {
		name = d.Object.GetName()
	}
	return name, cmp.Or(spec.DeliverTo.SecretKey, defaultSecretKey)
}

func (s *secrets) Target(d *state.Document) string {
	if name, _ := destination(d); name != "" {
		return "the Secret " + s.namespace + "/" + name
	}
	return ""
}

// read returns a Secret without a resourceVersion if there is none yet.
func (s *secrets) read(ctx context.Context, d *state.Document) (*corev1.Secret, error) {
	name, _ := destination(d)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}}
	if err := s.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret); apierrors.IsNotFound(err) {
		return secret, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.Target(d), err)
	}
	// By name and not by UID, so that an object restored from a backup keeps its Secret.
	owner := metav1.GetControllerOf(secret)
	if owner == nil || owner.Kind != d.Object.KindName() || owner.Name != d.Object.GetName() || !strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/") {
		return nil, fmt.Errorf("%s exists, and is not this token's: delete it, or set another spec.deliverTo.secretName", s.Target(d))
	}
	return secret, nil
}

func (s *secrets) Delivered(ctx context.Context, d *state.Document) (string, error) {
	secret, err := s.read(ctx, d)
	if err != nil || !metav1.IsControlledBy(secret, d.Object) {
		return "", err
	}
	_, key := destination(d)
	return string(secret.Data[key]), nil
}

func (s *secrets) Deliver(ctx context.Context, d *state.Document, token string) error {
	secret, err := s.read(ctx, d)
	if err != nil {
		return err
	}
	_, key := destination(d)
	secret.Data = map[string][]byte{key: []byte(token)}
	secret.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: d.Object.KindName(), Name: d.Object.GetName(), UID: d.Object.GetUID(), Controller: new(true),
	}}
	if secret.ResourceVersion == "" {
		err = s.writer.Create(ctx, secret)
	} else {
		err = s.writer.Update(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.Target(d), err)
	}
	return nil
}
