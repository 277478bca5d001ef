package discover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// portAnnotation gives a pod's gossip port, by number or by name.
const portAnnotation = "consul.hashicorp.com/auto-join-port"

const podsPerPage = 500

func lookUpPods(ctx context.Context, q query.Query) (servers []query.Server, err error) {
	client, err := kubeClient(q)
	if err != nil {
		return nil, err
	}
	err = eachPage(func(token string) (string, error) {
		page, err := client.Pods(q.Namespace).List(ctx, metav1.ListOptions{
			LabelSelector: strings.Join(q.LabelSelectors, ","), FieldSelector: strings.Join(q.FieldSelectors, ","),
			Limit: podsPerPage, Continue: token,
		})
		if err != nil {
			return "", fmt.Errorf("listing pods in %s: %w", q.Namespace, err)
		}
		for i := range page.Items {
			if server, ok := podAddress(&page.Items[i], q.HostNetwork); ok {
				servers = append(servers, server)
			}
		}
		return page.Continue, nil
	})
	return servers, err
}

func kubeClient(q query.Query) (*coreclient.CoreV1Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = q.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: q.Context}
	overrides.ClusterInfo.Server = q.Endpoint
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if q.Kubeconfig != "" {
		// In a pod, the deferred loader would take an empty file to mean the pod's own cluster.
		file, err := rules.Load()
		if err != nil {
			return nil, fmt.Errorf("loading the kubeconfig: %w", err)
		}
		loader = clientcmd.NewNonInteractiveClientConfig(*file, q.Context, overrides, rules)
	}
	cluster, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is named: give kubeconfig=FILE, with a current context or context=NAME")
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	return coreclient.NewForConfig(cluster)
}

func podAddress(pod *corev1.Pod, onHost bool) (_ query.Server, ok bool) {
	unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
	})
	if pod.Status.Phase != corev1.PodRunning || unready {
		return query.Server{}, false
	}
	server := query.Server{IP: ip(pod.Status.PodIP), Name: pod.Name}
	if onHost {
		server.IP = ip(pod.Status.HostIP)
	}
	name := pod.Annotations[portAnnotation]
	if name == "" {
		return server, true
	}
	server.Port = podPort(pod, name, onHost)
	return server, server.Port != 0
}

// podPort returns 0 if the pod has no such port.
func podPort(pod *corev1.Pod, name string, onHost bool) uint16 {
	for i := range pod.Spec.Containers {
		for _, port := range pod.Spec.Containers[i].Ports {
			switch {
			case port.Name != name:
			case onHost:
				return uint16(port.HostPort)
			default:
				return uint16(port.ContainerPort)
			}
		}
	}
	number, err := strconv.ParseUint(name, 10, 16)
	if err != nil {
		return 0
	}
	return uint16(number)
}
