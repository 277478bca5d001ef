package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// Options says what to examine, and from where.
type Options struct {
	Cluster *rest.Config
	// Namespace is the installation's. Without Values it may be empty, for any.
	Namespace string
	// Values takes the place of the release's.
	Values *config.Values
	// Timeout bounds each network probe.
	Timeout time.Duration
	// Here names where this process runs, and InCluster says that it is a pod of this cluster.
	Here      string
	InCluster bool
	// Done is told of each hop as soon as it is checked.
	Done func(Hop)
}

// exam is one run: what was found, and what each check has learnt for the later ones.
type exam struct {
	Options
	*installation
	kube     *authmethod.Kube
	statuses map[string]Status

	// connection is nil if the settings do not say how to reach Consul.
	connection *consul.Options
	attempts   []attempt
	// servers and client are those of a server with a leader, and view has a token that works there.
	servers *consul.Servers
	client  *api.Client
	view    *authmethod.View
	method  storedMethod
	gossip  []gossipResult
	keys    gossipKeys
	// outsider is set when the servers' silence is only this machine's trouble.
	outsider bool

	optedIn []corev1.Namespace
	dryRuns []dryRun
	pods    []podSummary
	// pod is the one that was asked about.
	pod *corev1.Pod
}

// Cluster checks every hop. An error means that there is no report.
func Cluster(ctx context.Context, options Options) (*Report, error) {
	e, err := begin(ctx, options)
	if err != nil {
		return nil, err
	}
	if e.consulK8s == nil && e.values.DNSEnabled() {
		return e.walk(ctx, append(slices.Clip(clusterChecks), dnsCheck))
	}
	return e.walk(ctx, clusterChecks)
}

// Pod checks the hops of one pod. An error means that there is no report.
func Pod(ctx context.Context, options Options, namespace, name string) (*Report, error) {
	e, err := begin(ctx, options)
	if err != nil {
		return nil, err
	}
	e.pod, err = e.kube.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no pod %s/%s. One that was refused never exists: kubectl events -n %[1]s shows why", namespace, name)
	} else if err != nil {
		return nil, fmt.Errorf("reading the pod %s/%s: %w", namespace, name, err)
	}
	return e.walk(ctx, podChecks)
}

func begin(ctx context.Context, options Options) (_ *exam, err error) {
	e := &exam{Options: options, statuses: map[string]Status{}}
	if e.kube, err = authmethod.NewKube(options.Cluster, options.Namespace); err != nil {
		return nil, err
	}
	if err := e.kube.Client.CoreV1().RESTClient().Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return nil, fmt.Errorf("reaching the cluster at %s: %w. Check --kubeconfig and --context", options.Cluster.Host, err)
	}
	if e.installation, err = e.findInstallation(ctx); err != nil {
		return nil, err
	}
	if e.values.ServersOnly() {
		return nil, fmt.Errorf("%s only exposes servers: run legate doctor against a cluster of their clients", e.description)
	}
	e.kube.Namespace = e.namespace
	return e, nil
}

func (e *exam) settings() *authmethod.Settings {
	return &authmethod.Settings{Values: e.values, Consul: e.servers, Kube: e.kube}
}

func reading(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

// each probes the items side by side, and keeps their order.
func each[T, R any](items []T, probe func(T) R) []R {
	const atOnce = 8
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error {
			results[i] = probe(item)
			return nil
		})
	}
	_ = group.Wait()
	return results
}
