package admission

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"

	"github.com/legate-k8s/legate/internal/certs"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/hostport"
)

// minOverlap leaves a quarter of itself for API servers to load a new CA.
const minOverlap = 4 * time.Second

// clients are the only parts of the Kubernetes API that the webhook uses.
type clients struct {
	namespace string
	core      coreclient.CoreV1Interface
	admission admissionclient.AdmissionregistrationV1Interface
	metadata  metadata.Interface
}

// connect chooses where the certificate and the host ports come from.
func (p *process) connect(values *config.Values) error {
	ports := values.Sidecar.HostPorts
	defer p.registerMetrics(ports)
	if p.opts.Name == "" {
		if p.opts.CertDir == "" {
			return errors.New("no certificate: give --cert-dir, or --name to have one issued in a cluster")
		}
		p.ports = hostport.InMemory(ports)
		return p.useCertDir()
	}

	c, err := newClients(p.opts.Kubeconfig, p.opts.Namespace)
	if err != nil {
		return fmt.Errorf("--name needs a cluster; run in a pod or give --kubeconfig: %w", err)
	}
	if values.ServersOnly() {
		p.ports = hostport.InMemory(ports) // No pod gets a sidecar, so none is watched.
	} else {
		allocator, follow := hostport.InCluster(ports, hostport.Cluster{
			Metadata: c.metadata, ConfigMaps: c.core, Namespace: c.namespace, Name: p.opts.Name + "-host-ports", Log: p.log,
		})
		p.ports, p.loops = allocator, append(p.loops, follow)
	}
	if p.opts.CertDir != "" {
		return p.useCertDir()
	}
	return p.useOwnCA(c)
}

func (p *process) useCertDir() error {
	watcher, err := certwatcher.New(filepath.Join(p.opts.CertDir, corev1.TLSCertKey), filepath.Join(p.opts.CertDir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return fmt.Errorf("reading tls.crt and tls.key in --cert-dir %s: %w", p.opts.CertDir, err)
	}
	p.certificate = watcher.GetCertificate
	p.loops = append(p.loops, func(ctx context.Context) {
		if err := watcher.Start(ctx); err != nil && ctx.Err() == nil {
			p.log.Error("Cannot watch --cert-dir; a renewed certificate will need a restart", "error", err)
		}
	})
	return nil
}

func (p *process) useOwnCA(c *clients) error {
	if p.opts.RotationOverlap < minOverlap {
		return fmt.Errorf("--rotation-overlap %s: want at least %s, or calls fail during a rotation", p.opts.RotationOverlap, minOverlap)
	}
	events := record.NewBroadcaster()
	events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.core.Events(c.namespace)})
	source := certs.NewSource(certs.Options{
		Core: c.core, Admission: c.admission, Log: p.log,
		Events:    events.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: "legate-webhook"}),
		Namespace: c.namespace, Secret: p.opts.Name + "-ca", Configuration: p.opts.Name, Overlap: p.opts.RotationOverlap,
	})
	p.certificate = source.GetCertificate
	p.loops = append(p.loops, func(ctx context.Context) {
		defer events.Shutdown()
		source.Run(ctx)
	})
	p.registerCAMetrics(source)
	return nil
}

func newClients(kubeconfig, namespace string) (*clients, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	cluster, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	c := &clients{namespace: namespace}
	if namespace == "" {
		if c.namespace, _, err = loader.Namespace(); err != nil {
			return nil, err
		}
	}
	// A pod waits on each reservation, and there is only one in flight: a limit would add nothing but delay.
	cluster.QPS = -1
	cluster.UserAgent = "legate-webhook"
	if c.core, err = coreclient.NewForConfig(cluster); err != nil {
		return nil, err
	}
	if c.admission, err = admissionclient.NewForConfig(cluster); err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfig(cluster)
	return c, err
}
