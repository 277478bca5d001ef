// Package reconcile keeps Consul as the legate.consul objects of a cluster declare.
//
// Every event leads to one pass over all objects, through the engine of legate
// apply: that orders them by dependency and batches their writes.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/state"
)

type reconciler struct {
	settings  config.State
	owner     string
	connector *state.Connector
	client    client.Client
	secrets   *secrets
	events    events.EventRecorder
	log       *slog.Logger
	objects   *prometheus.GaugeVec
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, values *config.Values, connector *state.Connector, log *slog.Logger) error {
	acls := values.State.ACLs
	if acls.Enabled && acls.SecretNamespace == "" {
		return errors.New("state.acls.enabled needs state.acls.secretNamespace: name the namespace for the tokens' Secrets")
	}
	v1alpha1.AddToScheme(mgr.GetScheme())
	r := &reconciler{
		settings: values.State, owner: values.StateOwner(), connector: connector, client: mgr.GetClient(), log: log,
		secrets: &secrets{reader: mgr.GetAPIReader(), writer: mgr.GetClient(), namespace: acls.SecretNamespace},
		events:  mgr.GetEventRecorder("legate-controller"),
		objects: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "legate_state_objects", Help: "Declared objects, by the reason of their Ready condition.",
		}, []string{"kind", "reason"}),
	}
	if err := ctrlmetrics.Registry.Register(r.objects); err != nil {
		return err
	}

	everything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} })
	// A deletion raises the generation too. The controller's own writes do not.
	declared := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	b := builder.ControllerManagedBy(mgr).Named("state").WithOptions(controller.Options{
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](200*time.Millisecond, values.State.Interval),
	})
	for _, kind := range v1alpha1.Kinds {
		b = b.Watches(kind.New(), everything, declared)
	}
	return b.Complete(r)
}

// item is one object during a pass.
type item struct {
	v1alpha1.Object
	disabled bool
	// held says that the object has its finalizer, without which nothing is made for it.
	held bool
	// changes holds the declared object's, and the removals of what it declared before.
	changes []*state.Change
}

func (i *item) deleted() bool { return i.GetDeletionTimestamp() != nil }

// Reconcile is one pass.
func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	items, err := r.list(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	holdErr := forEach(items, func(i *item) error { return r.hold(ctx, i) })
	plan, consulErr := r.sync(ctx, items)
	if ctx.Err() != nil {
		return ctrl.Result{}, ctx.Err()
	}
	reportErr := forEach(items, func(i *item) error { return r.report(ctx, i, plan, consulErr) })
	r.count(items)
	if plan != nil && state.Stale(plan.Err()) {
		consulErr = state.ErrStale
	}
	if err := errors.Join(holdErr, consulErr, reportErr); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: r.settings.Interval}, nil
}

// list puts the oldest first, so that a newcomer never takes what another object declares.
func (r *reconciler) list(ctx context.Context) (items []*item, err error) {
	for _, kind := range v1alpha1.Kinds {
		list := kind.NewList()
		if err := r.client.List(ctx, list); err != nil {
			return nil, fmt.Errorf("listing each %s: %w", kind.New().KindName(), err)
		}
		err := meta.EachListItem(list, func(object runtime.Object) error {
			if object, ok := object.(v1alpha1.Object); ok {
				items = append(items, &item{Object: object, disabled: kind.ACL && !r.settings.ACLs.Enabled})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	// Timestamps have whole seconds. Within one, the object that is already in Consul wins.
	slices.SortFunc(items, func(a, b *item) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
			strings.Compare(b.GetStatus().ID, a.GetStatus().ID), strings.Compare(a.GetName(), b.GetName()))
	})
	return items, nil
}

func (r *reconciler) hold(ctx context.Context, i *item) error {
	if i.held = controllerutil.ContainsFinalizer(i.Object, v1alpha1.Finalizer); i.held || i.disabled || i.deleted() {
		return nil
	}
	err := r.patchFinalizer(ctx, i, controllerutil.AddFinalizer)
	i.held = err == nil
	return client.IgnoreNotFound(err)
}

func (r *reconciler) patchFinalizer(ctx context.Context, i *item, edit func(client.Object, string) bool) error {
	edited := i.copy()
	edit(edited, v1alpha1.Finalizer)
	if err := r.client.Patch(ctx, edited, client.MergeFromWithOptions(i.Object, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("changing the finalizer of %s: %w", state.Source(i), err)
	}
	i.Object = edited
	return nil
}

func (i *item) copy() v1alpha1.Object {
	return i.DeepCopyObject().(v1alpha1.Object) //nolint:forcetypeassert // A copy has its original's type.
}

// sync returns a plan, or the error that kept it from making one.
//
// It removes only on the word of an object that still exists. A cluster that
// has lost its objects, or their CRDs, must not empty Consul.
func (r *reconciler) sync(ctx context.Context, items []*item) (*state.Plan, error) {
	var documents []*state.Document
	active := map[string]*item{}
	for _, i := range items {
		if i.disabled || !i.held {
			continue
		}
		if active[state.Source(i)] = i; !i.deleted() {
			documents = append(documents, state.NewDocument(i.Object))
		}
	}
	if len(active) == 0 {
		return nil, nil
	}
	consul, err := r.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := state.NewPlan(ctx, state.Options{
		Client: consul, Datacenter: r.connector.Datacenter(), Owner: r.owner, Secrets: r.secrets,
		Prune: func(source string) bool { return active[source] != nil }, Force: true, Partial: true,
	}, documents)
	if err != nil {
		return nil, err
	}
	// Each failure is also in its change, from where it reaches the object's status.
	if err := plan.Apply(ctx, nil); err != nil {
		r.log.Debug("Some objects are not as declared", "error", err)
	}
	for _, change := range plan.Changes {
		if i := active[change.Source]; i != nil {
			i.changes = append(i.changes, change)
		} else if change.Source == state.UnreadKeys {
			// A deleted key may be in the datacenter that did not answer.
			for _, i := range active {
				if key, ok := i.Object.(*v1alpha1.KeyValue); ok && i.deleted() && key.Spec.Datacenter != "" {
					i.changes = append(i.changes, change)
				}
			}
		}
	}
	return plan, nil
}
