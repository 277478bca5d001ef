package authmethod

import (
	"fmt"
	"log/slog"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// Settings is what may change while a Watcher runs.
type Settings struct {
	Values *config.Values
	Consul *consul.Servers
	Kube   *Kube
	// GossipKey and HostCA are the contents of the values' credentials.
	GossipKey, HostCA string
}

// Options is what is fixed for the life of the process.
type Options struct {
	DryRun bool
	// ProofTimeout bounds the test login through each candidate.
	ProofTimeout time.Duration
	// ReviewerTTL is the life of the reviewer's token. Zero asks for one that lasts.
	ReviewerTTL time.Duration
	// ReviewerRefresh is the age at which a token with a ReviewerTTL is replaced.
	ReviewerRefresh time.Duration

	Log *slog.Logger
	// Changed is told of each change once it is made, or with DryRun in its place.
	Changed func(change string)
}

// Kube reaches the client cluster.
type Kube struct {
	Client   kubernetes.Interface
	Metadata metadata.Interface
	// Namespace holds the reviewer and probe service accounts.
	Namespace string

	config *rest.Config
	// streams has no time limit, for watches.
	streams metadata.Interface
}

// NewKube makes the clients. The config's TLS files must have been loaded into it.
func NewKube(base *rest.Config, namespace string) (*Kube, error) {
	kube := &Kube{Namespace: namespace, config: rest.CopyConfig(base)}
	kube.config.QPS, kube.config.Burst = 50, 100
	kube.config.WarningHandler = rest.NoWarnings{}

	var err error
	if kube.streams, err = metadata.NewForConfig(kube.config); err == nil {
		kube.config.Timeout = 30 * time.Second
		kube.Metadata, err = metadata.NewForConfig(kube.config)
	}
	if err == nil {
		kube.Client, err = kubernetes.NewForConfig(kube.config)
	}
	if err != nil {
		return nil, fmt.Errorf("making a client for the cluster at %s: %w", base.Host, err)
	}
	return kube, nil
}
