package controller

import (
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/discover"
	"github.com/legate-k8s/legate/internal/serverlist"
)

// setupDiscovery publishes what the auto-join strings find, and rejoins stranded agents.
func setupDiscovery(mgr manager.Manager, values *config.Values) error {
	if !values.Discovers() && !values.Rejoins() {
		return nil
	}
	// The chart cannot check the strings, so a bad one must fail the rollout.
	if _, _, err := values.Discovery.Queries(); err != nil {
		return err
	}
	// Not the manager's client, which would cache every pod.
	kube, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	metrics := serverlist.NewMetrics(ctrlmetrics.Registry)
	if values.Rejoins() {
		if err := mgr.Add(&serverlist.Rejoiner{Values: values, Kube: kube, Metrics: metrics, Log: slog.Default()}); err != nil {
			return err
		}
	}
	if !values.Discovers() {
		return nil
	}
	events := record.NewBroadcaster()
	events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: kube.CoreV1().Events(values.Discovery.Namespace)})
	return mgr.Add(&serverlist.Publisher{
		Values: values, Kube: kube, Lookup: new(discover.Finder).Lookup, Metrics: metrics, Log: slog.Default(),
		Events: events.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: "legate-controller"}),
	})
}
