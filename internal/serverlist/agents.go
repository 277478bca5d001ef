package serverlist

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/legate-k8s/legate/internal/contract"
)

const podsPerPage = 250

// agent is a running pod's agent. Consul itself forgets agents along with its
// serf snapshot, so only Kubernetes knows where they are.
type agent struct {
	pod     string
	address string
}

// listAgents holds one page of pods at a time, and caches none.
func listAgents(ctx context.Context, kube kubernetes.Interface, cluster string) (agents []agent, err error) {
	options := metav1.ListOptions{FieldSelector: "status.phase=" + string(corev1.PodRunning), Limit: podsPerPage}
	for {
		page, err := kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing pods, to find their agents: %w", err)
		}
		for i := range page.Items {
			pod := &page.Items[i]
			if address, ok := gossipAddress(pod, cluster); ok {
				agents = append(agents, agent{pod.Namespace + "/" + pod.Name, address.String()})
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return agents, nil
		}
	}
}

// gossipAddress takes the IP address from the pod's status alone. Anyone can
// write a pod's arguments, and must not choose where the servers connect.
func gossipAddress(pod *corev1.Pod, cluster string) (_ netip.AddrPort, ok bool) {
	i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == contract.InitContainer })
	if i < 0 || pod.DeletionTimestamp != nil {
		return netip.AddrPort{}, false
	}
	flags := map[string]string{}
	for _, argument := range pod.Spec.InitContainers[i].Args {
		name, value, _ := strings.Cut(argument, "=")
		flags[name] = value
	}
	// Joining another release's agent would merge two datacenters' gossip.
	if flags["-cluster"] != cluster || flags["-retry-join"] == "" {
		return netip.AddrPort{}, false
	}
	port, err := strconv.ParseUint(flags["-gossip-port"], 10, 16)
	if err != nil {
		return netip.AddrPort{}, false
	}
	host := pod.Status.PodIP
	if flags["-advertise"] == "$("+contract.EnvHostIP+")" {
		host = pod.Status.HostIP
	}
	ip, err := netip.ParseAddr(host)
	return netip.AddrPortFrom(ip, uint16(port)), err == nil
}
