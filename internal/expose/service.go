package expose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

const (
	// exposesLabel marks a Service as ours, and holds the StatefulSet's name.
	exposesLabel  = contract.Prefix + "exposes"
	fieldManager  = "legate"
	serviceSuffix = "-external"
)

func (r *Reconciler) podName(ordinal int) string {
	return r.Settings.StatefulSet + "-" + strconv.Itoa(ordinal)
}

func (r *Reconciler) serviceName(ordinal int) string { return r.podName(ordinal) + serviceSuffix }

// ports returns what a server listens on and advertises.
func (r *Reconciler) ports(ordinal int) contract.Advertisement {
	p := r.Settings.Ports
	if r.Settings.Type == config.ExposeByNodePort {
		first := p.FirstNodePort + ordinal*config.NodePortsPerServer
		p.Server, p.SerfLAN, p.SerfWAN = first, first+1, first+2
	}
	a := contract.Advertisement{Version: contract.AdvertisementVersion, ServerPort: p.Server}
	if r.Settings.LAN() {
		a.SerfLANPort = p.SerfLAN
	}
	if r.Settings.WAN() {
		a.SerfWANPort = p.SerfWAN
	}
	return a
}

func (r *Reconciler) servicePorts(ordinal int) (ports []*coreapply.ServicePortApplyConfiguration) {
	add := func(name string, number int, protocol corev1.Protocol, advertised bool) {
		port := int32(number) //nolint:gosec // Validated ports.
		entry := coreapply.ServicePort().WithName(name).WithProtocol(protocol).WithPort(port).WithTargetPort(intstr.FromInt32(port))
		if advertised && r.Settings.Type == config.ExposeByNodePort {
			entry.WithNodePort(port)
		}
		ports = append(ports, entry)
	}
	gossip := func(name string, number int) {
		if number == 0 {
			return
		}
		if add(name+"-tcp", number, corev1.ProtocolTCP, true); r.Settings.Service.UDP {
			add(name+"-udp", number, corev1.ProtocolUDP, true)
		}
	}
	a := r.ports(ordinal)
	add("server", a.ServerPort, corev1.ProtocolTCP, true)
	gossip("serflan", a.SerfLANPort)
	gossip("serfwan", a.SerfWANPort)
	for _, number := range r.Settings.Ports.API {
		add("api-"+strconv.Itoa(number), number, corev1.ProtocolTCP, false)
	}
	return ports
}

// desiredService holds only the fields that we own, so that the cloud's own stay.
func (r *Reconciler) desiredService(set *appsv1.StatefulSet, ordinal int) *coreapply.ServiceApplyConfiguration {
	shared := &r.Settings.Service
	var own config.ServerService
	if ordinal < len(shared.PerServer) {
		own = shared.PerServer[ordinal]
	}
	spec := coreapply.ServiceSpec().
		WithType(corev1.ServiceType(r.Settings.Type)).
		WithSelector(map[string]string{appsv1.StatefulSetPodNameLabel: r.podName(ordinal)}).
		// A server is ready once there is a leader, and the election goes through these addresses.
		WithPublishNotReadyAddresses(true).
		WithExternalTrafficPolicy(corev1.ServiceExternalTrafficPolicy(shared.ExternalTrafficPolicy)).
		WithLoadBalancerSourceRanges(shared.SourceRanges...).
		WithPorts(r.servicePorts(ordinal)...)
	if shared.LoadBalancerClass != "" {
		spec.WithLoadBalancerClass(shared.LoadBalancerClass)
	}
	if own.LoadBalancerIP != "" {
		spec.WithLoadBalancerIP(own.LoadBalancerIP)
	}
	return coreapply.Service(r.serviceName(ordinal), set.Namespace).
		WithLabels(shared.Labels).WithLabels(map[string]string{exposesLabel: set.Name}).
		WithAnnotations(shared.Annotations).WithAnnotations(own.Annotations).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("apps/v1").WithKind("StatefulSet").WithName(set.Name).WithUID(set.UID)).
		WithSpec(spec)
}

// keepServices gives each server its Service, and removes those of servers that are gone.
func (r *Reconciler) keepServices(ctx context.Context, set *appsv1.StatefulSet, servers []*server) error {
	var list corev1.ServiceList
	if err := r.Cache.List(ctx, &list, client.InNamespace(set.Namespace)); err != nil {
		return fmt.Errorf("listing Services: %w", err)
	}
	unclaimed := map[string]*corev1.Service{}
	for i := range list.Items {
		unclaimed[list.Items[i].Name] = &list.Items[i]
	}
	for _, s := range servers {
		name := r.serviceName(s.ordinal)
		if s.problem == nil {
			s.service, s.problem = r.applyService(ctx, set, s.ordinal, unclaimed[name])
		}
		delete(unclaimed, name)
	}
	// A set of none is stopped, not gone. Its Raft data and its clients still hold these addresses.
	if replicas(set) == 0 {
		return nil
	}
	var faults []error
	for _, service := range unclaimed {
		if !isMadeFor(set, service) || service.DeletionTimestamp != nil {
			continue
		}
		err := r.Client.CoreV1().Services(set.Namespace).Delete(ctx, service.Name, *metav1.NewPreconditionDeleteOptions(string(service.UID)))
		if err == nil {
			r.Log.Info("Removed the Service of a server that is gone", "service", service.Name)
		}
		faults = append(faults, client.IgnoreNotFound(err))
	}
	return errors.Join(faults...)
}

// isMadeFor reports whether a Service has been a server's. The label alone does not
// say so: it may be a copy's, or mark a reserved address for a server yet to come.
func isMadeFor(set *appsv1.StatefulSet, service *corev1.Service) bool {
	pod, suffixed := strings.CutSuffix(service.Name, serviceSuffix)
	_, ofSet := contract.Ordinal(set.Name, pod)
	return suffixed && ofSet && service.Labels[exposesLabel] == set.Name &&
		slices.ContainsFunc(service.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == set.UID })
}

func (r *Reconciler) applyService(ctx context.Context, set *appsv1.StatefulSet, ordinal int, current *corev1.Service) (*corev1.Service, error) {
	name := r.serviceName(ordinal)
	if current != nil && current.Labels[exposesLabel] != set.Name {
		return nil, fmt.Errorf("the Service %s is not legate's: remove it, or hand it over with the label %s=%s", name, exposesLabel, set.Name)
	}
	service, err := r.Client.CoreV1().Services(set.Namespace).Apply(ctx, r.desiredService(set, ordinal), metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err != nil {
		return nil, fmt.Errorf("applying the Service %s, from expose.service and expose.ports: %w", name, err)
	}
	if service.DeletionTimestamp != nil {
		return nil, waitingFor("the old Service %s to go", name)
	}
	return service, nil
}
