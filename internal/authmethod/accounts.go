package authmethod

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// What server-acl-init makes in the cluster has this label. What the chart makes has not.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	managedBy      = "server-acl-init"
)

func labelled(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{managedByLabel: managedBy}}
}

// objects is the part of a typed client that is used here.
type objects[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// ensure returns an object, first creating it if it is missing. A dry run then returns want, which has no UID.
func ensure[T metav1.Object](ctx context.Context, p *pass, kind string, client objects[T], want T) (T, error) {
	name := want.GetName()
	have, err := client.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		return have, nil
	}
	if !apierrors.IsNotFound(err) {
		return want, fmt.Errorf("reading the %s %s: %w", kind, name, err)
	}
	if have = want; !p.DryRun {
		if have, err = client.Create(ctx, want, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			have, err = client.Get(ctx, name, metav1.GetOptions{})
		}
		if err != nil {
			return want, fmt.Errorf("creating the %s %s: %w. Install the chart, which makes it, or use an administrator's kubeconfig; "+
				"and check that -k8s-namespace, now %q, is the release's", kind, name, err, p.Kube.Namespace)
		}
	}
	p.Changed("create Kubernetes " + kind + " " + name)
	p.settling = true
	return have, nil
}

func (p *pass) ensureAccount(ctx context.Context, name string) (*corev1.ServiceAccount, error) {
	return ensure(ctx, p, "service account", p.Kube.Client.CoreV1().ServiceAccounts(p.Kube.Namespace),
		&corev1.ServiceAccount{ObjectMeta: labelled(name), AutomountServiceAccountToken: new(false)})
}

func (p *pass) reviewerRoleName() string {
	return "legate:" + p.Kube.Namespace + ":" + reviewerName(p.cluster)
}

// ensureReviewer returns the reviewer's UID. Whoever made the account gives it its rights.
func (p *pass) ensureReviewer(ctx context.Context) (types.UID, error) {
	account, err := p.ensureAccount(ctx, reviewerName(p.cluster))
	if err != nil || account.Labels[managedByLabel] != managedBy {
		return account.UID, err
	}
	rbac, name := p.Kube.Client.RbacV1(), p.reviewerRoleName()
	// Anyone with acl:read can read this account's token, so it gets no more than Consul uses.
	_, err = ensure(ctx, p, "cluster role", rbac.ClusterRoles(), &rbacv1.ClusterRole{ObjectMeta: labelled(name), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{authenticationv1.GroupName}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}},
		{APIGroups: []string{corev1.GroupName}, Resources: []string{"serviceaccounts"}, Verbs: []string{"get"}},
	}})
	if err == nil {
		_, err = ensure(ctx, p, "cluster role binding", rbac.ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: labelled(name),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: p.Kube.Namespace, Name: account.Name}},
		})
	}
	if apierrors.IsForbidden(err) {
		// An administrator's run made the account. The proof shows whether it still has its rights.
		return account.UID, nil
	}
	return account.UID, err
}

// mint returns a service account's token. A dry run returns "" for an account that it would have made.
func (p *pass) mint(ctx context.Context, account string, life time.Duration, audiences ...string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, ExpirationSeconds: new(int64(life.Seconds())),
	}}
	answer, err := p.Kube.Client.CoreV1().ServiceAccounts(p.Kube.Namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if p.DryRun && apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("asking for a token of the service account %s/%s: %w", p.Kube.Namespace, account, err)
	}
	return answer.Status.Token, nil
}

// removeAccounts deletes what ensure made. Its rights to do so may be gone, or never have been given.
func (p *pass) removeAccounts(ctx context.Context) error {
	core, rbac, reviewer := p.Kube.Client.CoreV1(), p.Kube.Client.RbacV1(), reviewerName(p.cluster)
	for _, err := range []error{
		discard[*corev1.Secret](ctx, p, "Secret", core.Secrets(p.Kube.Namespace), reviewerSecretName(p.cluster)),
		discard[*rbacv1.ClusterRoleBinding](ctx, p, "cluster role binding", rbac.ClusterRoleBindings(), p.reviewerRoleName()),
		discard[*rbacv1.ClusterRole](ctx, p, "cluster role", rbac.ClusterRoles(), p.reviewerRoleName()),
		discard[*corev1.ServiceAccount](ctx, p, "service account", core.ServiceAccounts(p.Kube.Namespace), reviewer),
		discard[*corev1.ServiceAccount](ctx, p, "service account", core.ServiceAccounts(p.Kube.Namespace), probeName(p.cluster)),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

func discard[T metav1.Object](ctx context.Context, p *pass, kind string, client objects[T], name string) error {
	have, err := client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || err == nil && have.GetLabels()[managedByLabel] != managedBy {
		return nil
	}
	if err == nil && !p.DryRun {
		err = client.Delete(ctx, name, metav1.DeleteOptions{})
	}
	switch {
	case apierrors.IsForbidden(err):
		p.Log.Warn("left in the cluster: delete it with kubectl", "kind", kind, "name", name, "error", err)
	case err != nil:
		return fmt.Errorf("deleting the %s %s: %w", kind, name, err)
	default:
		p.Changed("delete Kubernetes " + kind + " " + name)
	}
	return nil
}
