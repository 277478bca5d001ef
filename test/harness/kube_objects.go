package harness

import (
	"context"
	"crypto/rand"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// CreateNamespace makes a namespace and its default service account.
func (k *Kube) CreateNamespace(ctx context.Context, name string, labels, annotations map[string]string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: annotations}}
	if _, err := k.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	return k.EnsureServiceAccount(ctx, name, "default")
}

// EnsureServiceAccount makes a service account unless it exists.
func (k *Kube) EnsureServiceAccount(ctx context.Context, namespace, name string) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := k.Client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Token mints a token for a service account, for the API server unless audiences are given.
func (k *Kube) Token(ctx context.Context, namespace, account string, audiences ...string) (string, error) {
	return k.token(ctx, namespace, account, authenticationv1.TokenRequestSpec{Audiences: audiences})
}

// PodToken mints a token that is bound to a stored pod, as a kubelet does.
func (k *Kube) PodToken(ctx context.Context, pod *corev1.Pod, source corev1.ServiceAccountTokenProjection) (string, error) {
	spec := authenticationv1.TokenRequestSpec{
		ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}
	if source.Audience != "" {
		spec.Audiences = []string{source.Audience}
	}
	return k.token(ctx, pod.Namespace, pod.Spec.ServiceAccountName, spec)
}

func (k *Kube) token(ctx context.Context, namespace, account string, spec authenticationv1.TokenRequestSpec) (string, error) {
	answer, err := k.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return answer.Status.Token, nil
}

// DeletePod removes a pod at once, since no kubelet is there to confirm it.
func (k *Kube) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return k.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
}

// KubeconfigFor writes a kubeconfig that has only a service account's rights.
func (k *Kube) KubeconfigFor(ctx context.Context, namespace, account string) (string, error) {
	config := rest.AnonymousClientConfig(k.Config)
	var err error
	if config.BearerToken, err = k.Token(ctx, namespace, account); err != nil {
		return "", err
	}
	return k.WriteKubeconfig(config)
}

// WriteKubeconfig saves a config's address, CA and credentials, and returns the file's path.
func (k *Kube) WriteKubeconfig(config *rest.Config) (string, error) {
	path := k.path("kubeconfig-" + rand.Text())
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path)
}

// PublishClusterInfo writes kube-public/cluster-info as kubeadm does, naming server.
func (k *Kube) PublishClusterInfo(ctx context.Context, server string) error {
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"": {Server: server, CertificateAuthorityData: k.CA.PEM}},
	})
	if err != nil {
		return err
	}
	info := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "cluster-info"}, Data: map[string]string{"kubeconfig": string(kubeconfig)}}
	maps := k.Client.CoreV1().ConfigMaps(metav1.NamespacePublic)
	if _, err = maps.Create(ctx, info, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		_, err = maps.Update(ctx, info, metav1.UpdateOptions{})
	}
	return err
}
