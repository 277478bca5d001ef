package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// podSummary is what is kept of a pod that logs in or runs an agent.
type podSummary struct {
	namespace, name, account string
	cas                      []string
	agent                    *agent
}

// agent is a pod's Consul agent.
type agent struct {
	pod string
	// addresses are those that it may advertise: its node's and its own.
	addresses []string
	// started is zero until the init container has finished, and initFailed says that it has failed.
	started    time.Time
	initFailed bool
}

// isInjected knows legate's init container from consul-k8s's, which has the same name.
func isInjected(pod *corev1.Pod) bool {
	container := loginContainer(pod)
	return container != nil && container.Name == contract.InitContainer &&
		slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == contract.EnvPodUID })
}

// loginContainer returns legate's init container, or consul-k8s's, or nil.
func loginContainer(pod *corev1.Pod) *corev1.Container {
	for _, name := range []string{contract.InitContainer, "consul-connect-inject-init"} {
		if i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &pod.Spec.InitContainers[i]
		}
	}
	return nil
}

func initStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.InitContainerStatuses {
		if container := loginContainer(pod); container != nil && status.Name == container.Name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// lastFailure returns the init container's last failed run, unless it has since succeeded.
func lastFailure(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil && ended.ExitCode != 0 {
		return ended
	}
	return nil
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// agentOf returns nil for a pod that runs none.
func agentOf(pod *corev1.Pod) *agent {
	port := strconv.Itoa(contract.GossipPort)
	if isInjected(pod) {
		port = argumentsOf(loginContainer(pod)).first("-gossip-port")
	} else if pod.Labels["chart"] != "consul-helm" || pod.Labels["component"] != "client" {
		return nil
	}
	if port == "" {
		return nil
	}
	status := initStatus(pod)
	found := &agent{pod: pod.Namespace + "/" + pod.Name, initFailed: lastFailure(status) != nil}
	if done := status.State.Terminated; done != nil && done.ExitCode == 0 {
		found.started = done.FinishedAt.Time
	} else if loginContainer(pod) == nil && pod.Status.Phase == corev1.PodRunning {
		found.started = pod.CreationTimestamp.Time
	}
	ips := []string{pod.Status.HostIP, pod.Status.PodIP}
	if isInjected(pod) {
		switch argumentsOf(loginContainer(pod)).first("-advertise") {
		case "$(" + contract.EnvHostIP + ")":
			ips = ips[:1]
		case "$(" + contract.EnvPodIP + ")":
			ips = ips[1:]
		}
	}
	for _, ip := range slices.Compact(ips) {
		found.addresses = append(found.addresses, net.JoinHostPort(ip, port))
	}
	return found
}

// listPods holds one page of pods at a time.
func (e *exam) listPods(ctx context.Context) ([]podSummary, error) {
	if e.pods != nil {
		return e.pods, nil
	}
	pods, options := []podSummary{}, metav1.ListOptions{Limit: 500}
	for {
		page, err := e.kube.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing the pods: %w", err)
		}
		for i := range page.Items {
			pod := &page.Items[i]
			if summary := (podSummary{pod.Namespace, pod.Name, pod.Spec.ServiceAccountName, trustedCAs(pod), agentOf(pod)}); !hasEnded(pod) && e.isOurs(pod) {
				pods = append(pods, summary)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			e.pods = pods
			return pods, nil
		}
	}
}

// isOurs leaves out the pods of another installation, which may have other servers.
func (e *exam) isOurs(pod *corev1.Pod) bool {
	if e.consulK8s != nil {
		return pod.Namespace == e.namespace && !isInjected(pod) && agentOf(pod) != nil
	}
	return isInjected(pod) && argumentsOf(loginContainer(pod)).first("-cluster") == e.values.Global.Name
}
