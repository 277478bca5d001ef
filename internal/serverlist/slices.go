package serverlist

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
)

// managedBy keeps Kubernetes' own controllers off our slices, and us off anyone else's.
const managedBy = "discovery.legate.consul"

var families = []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6}

// storedSlices is a Service's slices that this pass has not yet claimed.
type storedSlices struct {
	client  discoveryclient.EndpointSliceInterface
	service *corev1.Service
	byName  map[string]*discoveryv1.EndpointSlice
}

func listSlices(ctx context.Context, kube kubernetes.Interface, namespace, service string) ([]discoveryv1.EndpointSlice, error) {
	selector := labels.Set{discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: managedBy}
	found, err := kube.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("listing the EndpointSlices of %s: %w", service, err)
	}
	return found.Items, nil
}

// Addresses returns what the Service's name resolves to in the cluster, without DNS and its caches.
func Addresses(ctx context.Context, kube kubernetes.Interface, namespace, service string) (addresses []string, err error) {
	found, err := listSlices(ctx, kube, namespace, service)
	for i := range found {
		for _, endpoint := range found[i].Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), err
}

func readSlices(ctx context.Context, kube kubernetes.Interface, service *corev1.Service) (*storedSlices, error) {
	found, err := listSlices(ctx, kube, service.Namespace, service.Name)
	stored := &storedSlices{kube.DiscoveryV1().EndpointSlices(service.Namespace), service, map[string]*discoveryv1.EndpointSlice{}}
	for i := range found {
		stored.byName[found[i].Name] = &found[i]
	}
	return stored, err
}

func sliceName(entry string, family discoveryv1.AddressType) string {
	return entry + "-" + strings.ToLower(string(family))
}

// keep spares an entry's slices from prune.
func (s *storedSlices) keep(entry string) {
	for _, family := range families {
		delete(s.byName, sliceName(entry, family))
	}
}

// put makes an entry's slices hold these addresses, and writes nothing if they do.
func (s *storedSlices) put(ctx context.Context, entry string, addresses []netip.Addr, l list) error {
	defer s.keep(entry)
	wanted := []*discoveryv1.EndpointSlice{s.build(entry, families[0], addresses, l), s.build(entry, families[1], addresses, l)}
	// Fill before emptying, so that the name always resolves.
	slices.SortFunc(wanted, func(a, b *discoveryv1.EndpointSlice) int { return len(b.Endpoints) - len(a.Endpoints) })
	for _, want := range wanted {
		if err := s.write(ctx, want); err != nil {
			return fmt.Errorf("writing the EndpointSlice %s for %s: %w", want.Name, l.key, err)
		}
	}
	return nil
}

func (s *storedSlices) write(ctx context.Context, want *discoveryv1.EndpointSlice) (err error) {
	have, same := s.byName[want.Name], equality.Semantic.DeepEqual
	switch {
	case have == nil && len(want.Endpoints) == 0:
	case have == nil:
		_, err = s.client.Create(ctx, want, metav1.CreateOptions{})
	case len(want.Endpoints) == 0:
		err = s.client.Delete(ctx, want.Name, metav1.DeleteOptions{})
	case !same(have.Endpoints, want.Endpoints) || !same(have.Ports, want.Ports) || !same(have.OwnerReferences, want.OwnerReferences):
		have.Endpoints, have.Ports, have.OwnerReferences = want.Endpoints, want.Ports, want.OwnerReferences
		_, err = s.client.Update(ctx, have, metav1.UpdateOptions{})
	}
	return err
}

func (s *storedSlices) build(entry string, family discoveryv1.AddressType, addresses []netip.Addr, l list) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Name: sliceName(entry, family),
			Labels: map[string]string{
				discoveryv1.LabelServiceName: s.service.Name, discoveryv1.LabelManagedBy: managedBy, corev1.IsHeadlessService: "",
			},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: s.service.Name, UID: s.service.UID}},
		},
		AddressType: family,
		Ports:       []discoveryv1.EndpointPort{{Name: &l.portName, Port: new(int32(l.port)), Protocol: new(corev1.ProtocolTCP)}},
	}
	for _, address := range addresses {
		if address.Is4() == (family == discoveryv1.AddressTypeIPv4) {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
			})
		}
	}
	return slice
}

// prune deletes the slices of strings that are gone.
func (s *storedSlices) prune(ctx context.Context) error {
	for name := range s.byName {
		if err := s.client.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return fmt.Errorf("deleting the EndpointSlice %s: %w", name, err)
		}
	}
	return nil
}
