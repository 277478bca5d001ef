package controller

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/legate-k8s/legate/internal/clientcert"
	"github.com/legate-k8s/legate/internal/config"
)

// copyInterval is how soon a rotated certificate, or an edited copy, is noticed.
// Watching the copies instead would take the right to list every Secret.
const copyInterval = 15 * time.Second

func setupClientCert(mgr manager.Manager, values *config.Values) error {
	if !values.HasClientCertificate() {
		return nil
	}
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	copier := &clientcert.Copier{Values: values, Client: clientset}
	return builder.ControllerManagedBy(mgr).Named("client-cert").For(&corev1.Namespace{}, builder.OnlyMetadata).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			namespace := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
			if err := mgr.GetClient().Get(ctx, request.NamespacedName, namespace); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			wanted := clientcert.Wants(namespace)
			err := copier.Sync(ctx, namespace.Name, wanted)
			if !wanted {
				return reconcile.Result{}, err
			}
			// Not returned, since the queue's backoff would soon outgrow the interval.
			if err != nil {
				slog.Error("Copying the client certificate failed", "namespace", namespace.Name, "error", err)
			}
			return reconcile.Result{RequeueAfter: copyInterval}, nil
		}))
}
