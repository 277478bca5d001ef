package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
)

// installation is what is examined: a release of legate or consul-k8s, or a values file.
type installation struct {
	description string
	namespace   string
	// release is set for legate's chart, and consulK8s for the other.
	release   string
	consulK8s *consulK8s
	values    *config.Values
	// unconfirmed is set if only labels, which anyone with a namespace can set, led here.
	unconfirmed bool
}

const (
	instanceLabel  = "app.kubernetes.io/instance"
	legateSelector = "app.kubernetes.io/name=legate,app.kubernetes.io/component="
)

// findInstallation never guesses between namespaces. The settings say where
// tokens are sent, and anyone can label a ConfigMap in a namespace of their own.
func (e *exam) findInstallation(ctx context.Context) (*installation, error) {
	if e.Values != nil {
		return &installation{description: "the values file, with Secrets from namespace " + e.Namespace, namespace: e.Namespace, values: e.Values}, nil
	}
	list, err := e.kube.Client.CoreV1().ConfigMaps(e.Namespace).List(ctx, metav1.ListOptions{LabelSelector: legateSelector + "config"})
	if err != nil {
		return nil, fmt.Errorf("looking for legate's release: %w. Name its namespace with --namespace, or give its values with --config", err)
	}
	releases := list.Items
	unregistered := func(release corev1.ConfigMap) bool { return !e.isRegistered(ctx, &release) }
	if registered := slices.DeleteFunc(slices.Clone(releases), unregistered); len(registered) == 1 {
		return readRelease(&registered[0])
	}
	workloads, err := e.listConsulK8s(ctx)
	if err != nil && len(releases) == 0 {
		return nil, fmt.Errorf("legate is not installed, and looking for consul-k8s failed: %w. Give the settings with --config", err)
	}
	var namespaces []string
	for _, release := range releases {
		namespaces = append(namespaces, release.Namespace)
	}
	for _, workload := range workloads {
		namespaces = append(namespaces, workload.Namespace)
	}
	slices.Sort(namespaces)
	switch namespaces = slices.Compact(namespaces); {
	case len(namespaces) == 0:
		return nil, fmt.Errorf("found neither legate nor consul-k8s in %s. Check --context and --namespace, or give the settings with --config",
			cmp.Or(e.Namespace, "any namespace"))
	case len(namespaces) > 1:
		return nil, fmt.Errorf("found installations in the namespaces %s: choose one with --namespace", strings.Join(namespaces, ", "))
	case len(releases) > 1:
		return nil, errors.New("found several releases of legate in one namespace: give the values of one with --config")
	}
	var found *installation
	if len(releases) == 0 {
		found = e.readConsulK8s(ctx, workloads)
	} else if found, err = readRelease(&releases[0]); err != nil {
		return nil, err
	}
	found.unconfirmed = e.Namespace == ""
	return found, nil
}

// isRegistered reports whether a cluster-wide object, which takes an administrator, vouches for a release.
func (e *exam) isRegistered(ctx context.Context, release *corev1.ConfigMap) bool {
	registered, err := e.kube.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Get(ctx, release.Labels[instanceLabel]+"-webhook", metav1.GetOptions{})
	if err != nil || len(registered.Webhooks) == 0 {
		return false
	}
	if service := registered.Webhooks[0].ClientConfig.Service; service != nil {
		return service.Namespace == release.Namespace
	}
	return registered.Annotations["meta.helm.sh/release-namespace"] == release.Namespace
}

func readRelease(configMap *corev1.ConfigMap) (*installation, error) {
	values, err := config.Parse(configMap.Data["values.yaml"])
	if err != nil {
		return nil, fmt.Errorf("reading the ConfigMap %s/%s: %w. Use the legate of the release's version, or run helm upgrade",
			configMap.Namespace, configMap.Name, err)
	}
	release := configMap.Labels[instanceLabel]
	// The chart mounts each credential as a file, and keeps those given inline under that name in one Secret.
	global := &values.Global
	for _, secret := range []*config.Secret{
		&global.TLS.CACert, &global.TLS.ClientCert, &global.TLS.ClientKey, &global.ACLs.BootstrapToken, &global.GossipEncryption.Secret,
	} {
		if secret.File != "" && secret.SecretName == "" {
			secret.SecretName, secret.SecretKey = release+"-credentials", secret.File
		}
		secret.File = ""
	}
	return &installation{
		description: "legate's release " + release + " in namespace " + configMap.Namespace,
		namespace:   configMap.Namespace, release: release, values: values,
	}, nil
}
