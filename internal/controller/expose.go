package controller

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/expose"
)

func setupExpose(mgr manager.Manager, values *config.Values) error {
	settings := &values.Expose
	if !settings.Enabled {
		return nil
	}
	objects, err := newServersCache(mgr, settings)
	if err != nil {
		return fmt.Errorf("watching the servers' namespace: %w", err)
	}
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	reconciler := &expose.Reconciler{
		Settings: settings, Cache: objects, Client: clientset, Resolver: net.DefaultResolver,
		Events: mgr.GetEventRecorder("legate-controller"), Servers: expose.NewGauge(), Log: slog.Default(),
	}
	if err := ctrlmetrics.Registry.Register(reconciler.Servers); err != nil {
		return err
	}

	// Every change asks for the same pass. So does the start, which reports a StatefulSet that is missing.
	pass := reconcile.Request{NamespacedName: client.ObjectKey{Namespace: settings.Namespace, Name: settings.StatefulSet}}
	onChange := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{pass} })
	loop := builder.ControllerManagedBy(mgr).Named("expose").
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			queue.Add(pass)
			return nil
		}))
	kinds := []client.Object{&appsv1.StatefulSet{}, &corev1.Pod{}}
	if settings.Type != config.ExposeByHostPort {
		kinds = append(kinds, &corev1.Service{})
	}
	for _, kind := range kinds {
		loop.WatchesRawSource(source.Kind(objects, kind, onChange))
	}
	return loop.Complete(reconciler)
}

// newServersCache needs no right outside the servers' namespace, unlike the manager's own.
func newServersCache(mgr manager.Manager, settings *config.Expose) (cache.Cache, error) {
	ofAStatefulSet, err := labels.Parse(appsv1.StatefulSetPodNameLabel)
	if err != nil {
		return nil, err
	}
	objects, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: map[string]cache.Config{settings.Namespace: {}},
		DefaultTransform:  cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.StatefulSet{}: {Field: fields.OneTermEqualSelector("metadata.name", settings.StatefulSet)},
			&corev1.Pod{}:         {Label: ofAStatefulSet},
		},
	})
	if err != nil {
		return nil, err
	}
	return objects, mgr.Add(objects)
}
