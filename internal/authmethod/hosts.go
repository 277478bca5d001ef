package authmethod

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// hostSources are the places that may know the API server's address, best first.
var hostSources = []struct {
	name string
	find func(context.Context, *Kube) ([]string, error)
}{
	{"cluster-info", func(ctx context.Context, kube *Kube) ([]string, error) {
		return kube.serversInConfigMap(ctx, metav1.NamespacePublic, "cluster-info")
	}},
	{"kube-proxy's ConfigMap", func(ctx context.Context, kube *Kube) ([]string, error) {
		return kube.serversInConfigMap(ctx, metav1.NamespaceSystem, "kube-proxy")
	}},
	{"the kubeconfig", func(_ context.Context, kube *Kube) ([]string, error) { return []string{kube.config.Host}, nil }},
	{"GET /api", advertisedAddresses},
	{"the kubernetes EndpointSlice", endpointAddresses},
}

// findHosts returns the candidates for the Host, those that must not be tried included.
func (p *pass) findHosts(ctx context.Context) []candidate {
	if host := p.Values.ExternalServers.K8sAuthMethodHost; host != "" {
		explicit := candidate{name: host, source: "externalServers.k8sAuthMethodHost"}
		if parsed, err := url.Parse(host); err == nil && isInClusterName(parsed.Hostname()) {
			explicit.failure = meansConsulsCluster
		}
		return []candidate{explicit}
	}
	clusterIPs, consulIsLocal := p.Kube.clusterIPs(ctx), allLoopback(p.Consul.URLs())
	var found []candidate
	for _, source := range hostSources {
		addresses, err := source.find(ctx, p.Kube)
		if err != nil {
			p.Log.Debug("no Host from "+source.name, "error", err)
		}
		for _, address := range addresses {
			host := hostURL(address)
			if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == host }) {
				found = append(found, candidate{name: host, source: source.name, failure: objection(host, clusterIPs, consulIsLocal)})
			}
		}
	}
	return found
}

func hostURL(address string) string {
	address = strings.TrimSuffix(strings.TrimSpace(address), "/")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	return strings.TrimSuffix(address, ":443")
}

const meansConsulsCluster = "not tried, because to Consul this address means the cluster that Consul itself runs in"

// objection says why an address that was found must not be tried, or returns "".
func objection(host string, clusterIPs []string, consulIsLocal bool) string {
	parsed, err := url.Parse(host)
	switch {
	case err != nil || parsed.Scheme != "https" || parsed.Hostname() == "":
		return "not tried, because it is not an https:// URL"
	case isInClusterName(parsed.Hostname()) || slices.Contains(clusterIPs, parsed.Hostname()):
		return meansConsulsCluster
	case isLoopback(parsed.Hostname()) && !consulIsLocal:
		return "not tried, because to Consul this address means its own machine"
	}
	return ""
}

func isInClusterName(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return host == "kubernetes" || host == "kubernetes.default" || strings.HasPrefix(host+".", "kubernetes.default.svc.")
}

func isLoopback(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().IsLoopback() || ip.IsUnspecified()
	}
	return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}

func allLoopback(urls []string) bool {
	return !slices.ContainsFunc(urls, func(text string) bool {
		parsed, err := url.Parse(text)
		return err != nil || parsed.Scheme != "unix" && !isLoopback(parsed.Hostname())
	})
}

func (k *Kube) clusterIPs(ctx context.Context) []string {
	if service, err := k.Client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{}); err == nil {
		return service.Spec.ClusterIPs
	}
	// Some providers put the public name here instead, which is a good candidate.
	if ip, err := netip.ParseAddr(os.Getenv("KUBERNETES_SERVICE_HOST")); err == nil {
		return []string{ip.String()}
	}
	return nil
}

func (k *Kube) serversInConfigMap(ctx context.Context, namespace, name string) ([]string, error) {
	configMap, err := k.Client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var servers []string
	// The first key is EKS's and cluster-info's, the second kubeadm's.
	for _, key := range []string{"kubeconfig", "kubeconfig.conf"} {
		kubeconfig, err := clientcmd.Load([]byte(configMap.Data[key]))
		if err != nil {
			return servers, fmt.Errorf("parsing its %s: %w", key, err)
		}
		for _, cluster := range slices.Sorted(maps.Keys(kubeconfig.Clusters)) {
			servers = append(servers, kubeconfig.Clusters[cluster].Server)
		}
	}
	return servers, nil
}

func advertisedAddresses(ctx context.Context, kube *Kube) ([]string, error) {
	var versions metav1.APIVersions
	if err := kube.Client.CoreV1().RESTClient().Get().AbsPath("/api").Do(ctx).Into(&versions); err != nil {
		return nil, err
	}
	var addresses []string
	for _, address := range versions.ServerAddressByClientCIDRs {
		addresses = append(addresses, address.ServerAddress)
	}
	return addresses, nil
}

func endpointAddresses(ctx context.Context, kube *Kube) ([]string, error) {
	slice, err := kube.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil || len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
		return nil, err
	}
	var addresses []string
	for _, endpoint := range slice.Endpoints {
		for _, ip := range endpoint.Addresses {
			addresses = append(addresses, net.JoinHostPort(ip, strconv.Itoa(int(*slice.Ports[0].Port))))
		}
	}
	return addresses, nil
}
