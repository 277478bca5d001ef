package expose

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// Resolver looks up a balancer's host name. A *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

const lookupTimeout = 5 * time.Second

// waitingError is a problem that time alone should solve.
type waitingError struct{ what string }

func (e *waitingError) Error() string { return "waiting for " + e.what }

func waitingFor(format string, args ...any) error { return &waitingError{fmt.Sprintf(format, args...)} }

// addresses returns every IP address that leads to a server, the best first.
func (r *Reconciler) addresses(ctx context.Context, s *server) ([]string, error) {
	if r.Settings.Type == config.ExposeByLoadBalancer {
		return r.balancerAddresses(ctx, s.service)
	}
	if s.pod.Status.HostIP == "" {
		return nil, waitingFor("the pod to start on a node")
	}
	kind := corev1.NodeAddressType(r.Settings.NodeAddress)
	if kind == corev1.NodeInternalIP {
		return []string{s.pod.Status.HostIP}, nil
	}
	node, err := r.Client.CoreV1().Nodes().Get(ctx, s.pod.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the node's addresses: %w", err)
	}
	var found []string
	for _, address := range node.Status.Addresses {
		if address.Type == kind {
			found = append(found, address.Address)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the node %s has no %s: give it one, or set expose.nodeAddress to InternalIP", node.Name, kind)
	}
	return found, nil
}

func (r *Reconciler) balancerAddresses(ctx context.Context, service *corev1.Service) ([]string, error) {
	var all []netip.Addr
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		for _, port := range ingress.Ports {
			if port.Error != nil {
				return nil, fmt.Errorf("the balancer of the Service %s refuses port %d/%s with %s. If it cannot mix TCP and UDP, choose another kind, or see expose.service.udp",
					service.Name, port.Port, port.Protocol, *port.Error)
			}
		}
		if ip, err := netip.ParseAddr(ingress.IP); err == nil {
			all = append(all, ip)
		} else if ingress.Hostname != "" {
			resolved, err := r.resolve(ctx, ingress.Hostname)
			if err != nil {
				return nil, waitingFor("the balancer's name to resolve, since Consul advertises only IP addresses: %v", err)
			}
			all = append(all, resolved...)
		}
	}
	// Sorted, since DNS shuffles its answers.
	slices.SortFunc(all, netip.Addr.Compare)
	ipv6 := len(service.Spec.IPFamilies) > 0 && service.Spec.IPFamilies[0] == corev1.IPv6Protocol
	var found []string
	for _, ip := range all {
		if ip.Is6() == ipv6 {
			found = append(found, ip.String())
		}
	}
	if len(found) == 0 {
		return nil, waitingFor("the cloud to give the Service %s an address: its events say more", service.Name)
	}
	// A balancer may gain addresses, and a new pod should have its predecessor's.
	if i := slices.Index(found, service.Annotations[contract.AdvertiseIPAnnotation]); i >= 0 {
		found[0], found[i] = found[i], found[0]
	}
	return found, nil
}

func (r *Reconciler) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resolved, err := r.Resolver.LookupNetIP(ctx, "ip", host)
	for i, ip := range resolved {
		resolved[i] = ip.Unmap()
	}
	return resolved, err
}

// remember notes on a balancer's Service which of its addresses is advertised.
func (r *Reconciler) remember(ctx context.Context, service *corev1.Service, ip string) error {
	if r.Settings.Type != config.ExposeByLoadBalancer || service.Annotations[contract.AdvertiseIPAnnotation] == ip {
		return nil
	}
	patch := annotationPatch(metav1.ObjectMeta{UID: service.UID, Annotations: map[string]string{contract.AdvertiseIPAnnotation: ip}})
	if _, err := r.Client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("annotating the Service %s: %w", service.Name, err)
	}
	return nil
}
