// Package admission wires the webhook's process. It is apart from package
// controller so that cmd/legate-webhook links no cloud SDK.
package admission

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/controller/daemon"
	"github.com/legate-k8s/legate/internal/hostport"
	"github.com/legate-k8s/legate/webhook"
)

// Options is the flags of `legate webhook`.
type Options struct {
	Listen       string
	StatusListen string
	CertDir      string

	// Name is the MutatingWebhookConfiguration's, and starts the names of the
	// webhook's objects in Namespace. Without it no cluster is used.
	Name       string
	Namespace  string
	Kubeconfig string

	RotationOverlap time.Duration
	ShutdownDelay   time.Duration
}

// process is one replica of the webhook.
type process struct {
	opts    Options
	log     *slog.Logger
	metrics *prometheus.Registry

	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	ports       *hostport.Allocator
	// loops run for as long as requests are served.
	loops    []func(context.Context)
	stopping atomic.Bool
}

// Run serves admission requests. When ctx ends it stops being ready,
// serves for ShutdownDelay more, and returns once the last request is answered.
func Run(ctx context.Context, values *config.Values, opts Options, log *slog.Logger) error {
	host, port, err := splitListen(opts.Listen)
	if err != nil {
		return err
	}
	p := &process{opts: opts, log: log, metrics: prometheus.NewRegistry()}
	p.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	injector, err := newReloadingInjector(values, log)
	if err != nil {
		return err
	}
	p.loops = append(p.loops, injector.follow)
	if err := p.connect(values); err != nil {
		return err
	}

	connections := newConnections(maxConnections)
	server := ctrlwebhook.NewServer(ctrlwebhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){func(c *tls.Config) {
		c.MinVersion = tls.VersionTLS12
		// API servers call a Service by HTTP/1.1, and one request to a connection keeps the limit meaningful.
		c.NextProtos = []string{"http/1.1"}
		c.GetCertificate = p.certificate
		c.GetConfigForClient = connections.admit
	}}})
	handler := webhook.NewHandler(webhook.HandlerOptions{Injector: injector.current.Load, Ports: p.ports, Log: log, Metrics: p.metrics})
	server.Register(contract.MutatePath, connections.guard(handler, &p.stopping))
	server.Register(contract.MutateSidecarPath, connections.guard(handler, &p.stopping))

	status := p.statusHandler()
	if opts.StatusListen == "" {
		server.WebhookMux().Handle("/", connections.guard(status, &p.stopping))
	} else {
		server.WebhookMux().Handle("/", connections.guard(http.NotFoundHandler(), &p.stopping))
	}
	return p.serve(ctx, server, status)
}

func (p *process) serve(ctx context.Context, server ctrlwebhook.Server, status http.Handler) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	servers, serving := errgroup.WithContext(serving)
	servers.Go(func() error {
		if err := server.Start(serving); err != nil {
			return fmt.Errorf("serving on --listen %s: %w", p.opts.Listen, err)
		}
		return nil
	})
	if p.opts.StatusListen != "" {
		servers.Go(func() error { return daemon.ServeStatus(serving, p.opts.StatusListen, status) })
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	for _, loop := range p.loops {
		loops.Go(func() { loop(serving) })
	}

	select {
	case <-serving.Done():
	case <-ctx.Done():
		p.stopping.Store(true)
		p.log.Info("No longer ready; serving until the API servers have noticed", "delay", p.opts.ShutdownDelay)
		select {
		case <-serving.Done():
		case <-time.After(p.opts.ShutdownDelay):
		}
		stop()
	}
	return servers.Wait()
}

// ready fails, saying why, while this replica should get no requests.
func (p *process) ready() error {
	if p.stopping.Load() {
		return errors.New("shutting down")
	}
	_, err := p.certificate(nil)
	return errors.Join(err, p.ports.Ready())
}

func splitListen(address string) (host string, port int, err error) {
	host, text, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(text)
	}
	// webhook.Server would take port 0 for its own default.
	if err != nil || port < 1 || port > 65535 {
		return "", 0, fmt.Errorf("--listen %q: want host:port or :port, with a port from 1 to 65535", address)
	}
	return host, port, nil
}
