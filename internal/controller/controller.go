// Package controller wires legate's features into `legate controller`.
package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/controller/daemon"
)

// Options is the flags of `legate controller`.
type Options struct {
	// Name is the Lease's, in Namespace. Replicas that share it take turns.
	Name         string
	Namespace    string
	Kubeconfig   string
	StatusListen string
}

// features each add their loops to the manager, or nothing if the values leave them off.
var features = []func(manager.Manager, *config.Values) error{
	setupClientCert,
	setupDiscovery,
	setupExpose,
	setupState,
}

// Run runs the features that the values turn on, while this replica holds the
// Lease. It fails if it loses the Lease, so that two never act at once.
func Run(ctx context.Context, values *config.Values, opts Options, log *slog.Logger) error {
	mgr, err := newManager(opts)
	if err != nil {
		return fmt.Errorf("the controller needs a cluster; run it in a pod or give --kubeconfig: %w", err)
	}
	counted := &countingManager{Manager: mgr}
	for _, setup := range features {
		if err := setup(counted, values); err != nil {
			return err
		}
	}
	if counted.runnables == 0 {
		return errors.New("there is nothing to do: set expose.enabled, state.enabled or global.tls.clientCert, or put an auto-join string in externalServers.hosts")
	}

	group, ctx := errgroup.WithContext(ctx)
	var synced atomic.Bool
	group.Go(func() error { return mgr.Start(ctx) })
	group.Go(func() error {
		synced.Store(mgr.GetCache().WaitForCacheSync(ctx))
		select {
		case <-mgr.Elected():
			log.Info("This replica leads", "lease", opts.Name)
		case <-ctx.Done():
		}
		return nil
	})
	if opts.StatusListen != "" {
		group.Go(func() error { return daemon.ServeStatus(ctx, opts.StatusListen, managerStatus(&synced)) })
	}
	return group.Wait()
}

func newManager(opts Options) (manager.Manager, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{}
	overrides.Context.Namespace = opts.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	cluster, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	// The API server's priority and fairness does the limiting.
	cluster.QPS = -1
	cluster.UserAgent = "legate-controller"

	types := runtime.NewScheme()
	if err := scheme.AddToScheme(types); err != nil {
		return nil, err
	}
	return manager.New(cluster, manager.Options{
		Scheme:  types,
		Metrics: metricsserver.Options{BindAddress: "0"}, // They share a port with the probes.

		LeaderElection:                true,
		LeaderElectionID:              opts.Name,
		LeaderElectionNamespace:       namespace,
		LeaderElectionReleaseOnCancel: true,
	})
}

// countingManager tells whether any feature is on.
type countingManager struct {
	manager.Manager
	runnables int
}

func (m *countingManager) Add(runnable manager.Runnable) error {
	m.runnables++
	return m.Manager.Add(runnable)
}

// managerStatus has a standby ready too, or a rolling update would never end.
func managerStatus(synced *atomic.Bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !synced.Load() {
			http.Error(w, "still reading the cluster", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	return mux
}
