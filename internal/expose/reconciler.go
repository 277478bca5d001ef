package expose

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// No watch tells of a change in DNS or in a node's addresses.
const (
	unsettledInterval = 5 * time.Second
	settledInterval   = time.Minute
)

// Reconciler looks at all the servers in each pass. Passes must not overlap.
type Reconciler struct {
	Settings *config.Expose
	// Cache reads the StatefulSet, its pods, and the namespace's Services.
	Cache    client.Reader
	Client   kubernetes.Interface
	Resolver Resolver
	Events   events.EventRecorder
	Servers  *prometheus.GaugeVec
	Log      *slog.Logger

	announced map[announcement]bool
}

// server is one ordinal of the StatefulSet, in one pass.
type server struct {
	ordinal int
	pod     *corev1.Pod
	service *corev1.Service
	// problem is why it lacks the Service that it needs.
	problem error
	report  report
}

// Reconcile makes one pass. One server's trouble never holds up the others.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	set := new(appsv1.StatefulSet)
	key := client.ObjectKey{Namespace: r.Settings.Namespace, Name: r.Settings.StatefulSet}
	switch err := r.Cache.Get(ctx, key, set); {
	case apierrors.IsNotFound(err) || err == nil && set.DeletionTimestamp != nil:
		// The garbage collector takes the Services with their owner.
		r.Log.Warn("There is no such StatefulSet: if that lasts, check expose.namespace and expose.statefulSet", "statefulSet", key)
		r.publish(ctx, set, nil)
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("reading the StatefulSet %s: %w", key, err)
	}
	servers, err := r.servers(ctx, set)
	if err != nil {
		return reconcile.Result{}, err
	}
	if r.Settings.Type != config.ExposeByHostPort {
		if err := r.keepServices(ctx, set, servers); err != nil {
			r.Log.Error("Cannot remove a Service that is left over", "error", err)
		}
	}
	next := settledInterval
	for _, s := range servers {
		if s.report = r.settle(ctx, s, servers); s.report.state == waiting || s.report.state == blocked {
			next = unsettledInterval
		}
	}
	r.publish(ctx, set, servers)
	return reconcile.Result{RequeueAfter: next}, nil
}

// servers returns those that should exist, so that balancers are made ahead of their
// pods, and those that still do, so that one that is scaled away can say goodbye.
func (r *Reconciler) servers(ctx context.Context, set *appsv1.StatefulSet) ([]*server, error) {
	var pods corev1.PodList
	if err := r.Cache.List(ctx, &pods, client.InNamespace(set.Namespace)); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	byOrdinal := map[int]*corev1.Pod{}
	first := 0
	if set.Spec.Ordinals != nil {
		first = int(set.Spec.Ordinals.Start)
	}
	for i := range min(replicas(set), config.MaxExposedServers+1) {
		byOrdinal[first+i] = nil
	}
	for i := range pods.Items {
		if ordinal, ok := contract.Ordinal(set.Name, pods.Items[i].Name); ok {
			byOrdinal[ordinal] = &pods.Items[i]
		}
	}
	var servers []*server
	for _, ordinal := range slices.Sorted(maps.Keys(byOrdinal)) {
		s := &server{ordinal: ordinal, pod: byOrdinal[ordinal]}
		if ordinal >= config.MaxExposedServers {
			s.problem = fmt.Errorf("only the ordinals below %d can be exposed: scale the StatefulSet down", config.MaxExposedServers)
		}
		servers = append(servers, s)
	}
	return servers, nil
}

func replicas(set *appsv1.StatefulSet) int {
	if set.Spec.Replicas == nil {
		return 1
	}
	return int(*set.Spec.Replicas)
}
