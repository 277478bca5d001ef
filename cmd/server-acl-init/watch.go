package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/reaper"
)

// watch runs the watcher, the reaper and the HTTP endpoints until ctx ends.
func watch(ctx context.Context, f *flags, loader *loader, settings *authmethod.Settings, options *authmethod.Options) error {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	watcher := authmethod.NewWatcher(settings, options, authmethod.WatchOptions{Interval: f.interval, Reload: loader.load, Metrics: metrics})

	group, ctx := errgroup.WithContext(ctx)
	if f.listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
		if err != nil {
			return fmt.Errorf("-listen: %w", err)
		}
		group.Go(func() error { return serve(ctx, listener, watcher, metrics) })
	}
	if f.reap {
		tokens := reaper.New(f.reapGrace, options.Log, metrics)
		group.Go(func() error {
			wait.UntilWithContext(ctx, func(ctx context.Context) { sweep(ctx, tokens, watcher, options.Log) }, tokens.Interval())
			return nil
		})
	}
	watcher.Run(ctx)
	return group.Wait()
}

func sweep(ctx context.Context, tokens *reaper.Reaper, watcher *authmethod.Watcher, log *slog.Logger) {
	settings := watcher.Settings()
	if !settings.Values.Global.ACLs.ManageSystemACLs {
		return
	}
	view, err := authmethod.NewView(ctx, settings)
	if err == nil {
		err = tokens.Sweep(ctx, view, settings.Kube.Metadata)
	} else {
		tokens.Interrupt()
	}
	if err != nil && ctx.Err() == nil {
		log.Error("could not look for stray tokens", "error", err)
	}
}

func serve(ctx context.Context, listener net.Listener, watcher *authmethod.Watcher, metrics prometheus.Gatherer) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// A restart would mend neither Consul nor the cluster, so neither counts here.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !watcher.Ready() {
			http.Error(w, "not in step with Consul: see the log", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving at -listen: %w", err)
	}
	return nil
}
