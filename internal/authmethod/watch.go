package authmethod

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/legate-k8s/legate/internal/contract"
)

// WatchOptions is what a Watcher needs beyond Options.
type WatchOptions struct {
	// Interval is how often settings are reloaded and Consul is checked for edits.
	Interval time.Duration
	Reload   func(context.Context) (*Settings, error)
	Metrics  prometheus.Registerer
}

// Watcher keeps the registration true. The methods and the grants each have a
// loop of their own, so that a slow proof never delays a new namespace.
type Watcher struct {
	WatchOptions
	options   *Options
	settings  atomic.Pointer[Settings]
	memory    memory
	metrics   *metrics
	announcer announcer

	methods, grants *loop
	// These belong to the methods loop.
	proofs, renewals map[string]proofRecord
	scratch          []scratchMethod
	reported         method
}

// loop runs sync every Interval, and sooner when woken or after a failure that can heal.
type loop struct {
	name    string
	sync    func(context.Context, *pass) error
	woken   chan struct{}
	healthy atomic.Bool
}

func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

// NewWatcher starts from settings that have loaded.
func NewWatcher(settings *Settings, options *Options, watch WatchOptions) *Watcher {
	w := &Watcher{
		WatchOptions: watch, options: options, metrics: newMetrics(watch.Metrics),
		proofs: map[string]proofRecord{}, renewals: map[string]proofRecord{},
		announcer: announcer{log: options.Log, told: map[notice]time.Time{}},
	}
	w.methods = &loop{name: "method", sync: w.syncMethods, woken: make(chan struct{}, 1)}
	w.grants = &loop{name: "grants", sync: w.syncGrants, woken: make(chan struct{}, 1)}
	w.settings.Store(settings)
	return w
}

// Settings returns the last settings that loaded.
func (w *Watcher) Settings() *Settings { return w.settings.Load() }

// Ready reports whether the last pass of each loop succeeded.
func (w *Watcher) Ready() bool { return w.methods.healthy.Load() && w.grants.healthy.Load() }

// Run returns when ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { w.run(ctx, w.methods) })
	running.Go(func() { w.run(ctx, w.grants) })
	running.Go(func() { wait.UntilWithContext(ctx, w.reload, w.Interval) })
	running.Go(func() { wait.UntilWithContext(ctx, w.watchNamespaces, time.Second) })
	running.Wait()
}

// errUnregistered holds the grants back until a method has been proved.
var errUnregistered = errors.New("the auth method is not registered yet")

func (w *Watcher) run(ctx context.Context, l *loop) {
	failures := w.metrics.errors.WithLabelValues(l.name)
	retries := backoff.NewExponentialBackOff()
	retries.MaxInterval = w.Interval
	for {
		settings, pause := w.Settings(), w.Interval
		p, err := newPass(ctx, settings, w.options, &w.memory)
		if err == nil {
			err = l.sync(ctx, p)
			w.announcer.announce(ctx, settings.Kube, p.notices...)
		}
		if ctx.Err() != nil {
			return
		}
		if wasHealthy := l.healthy.Swap(err == nil); err == nil && !wasHealthy {
			w.options.Log.Info("in step with Consul", "loop", l.name)
		}
		switch {
		case err == nil:
			retries.Reset()
			w.metrics.lastSuccess.WithLabelValues(l.name).SetToCurrentTime()
		case errors.Is(err, errUnregistered):
		default:
			failures.Inc()
			w.options.Log.Error("pass failed", "loop", l.name, "error", err)
			if canHeal(err) {
				settings.Consul.Rotate(1)
				pause = min(pause, retries.NextBackOff())
			}
			// One failure that can heal is an election, or another copy that was quicker.
			if !canHeal(err) || pause > min(2*time.Second, w.Interval/2) {
				w.announcer.announce(ctx, settings.Kube, noticeOf(err))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-l.woken:
		case <-time.After(pause):
		}
	}
}

func (w *Watcher) syncGrants(ctx context.Context, p *pass) error {
	if !p.Values.Global.ACLs.ManageSystemACLs {
		return nil
	}
	found, err := p.surveyMethods(ctx)
	if err != nil {
		return err
	}
	if len(found.methods) == 0 {
		return errUnregistered
	}
	granted, err := p.syncGrants(ctx, found)
	if err != nil {
		return err
	}
	w.metrics.namespaces.Set(float64(granted))
	if !slices.Contains(found.methods, p.primary(found)) {
		return errUnregistered
	}
	return nil
}

// reload keeps the last good settings when the new ones are broken.
func (w *Watcher) reload(ctx context.Context) {
	settings, err := w.Reload(ctx)
	if err == nil {
		w.settings.Store(settings)
	} else if ctx.Err() == nil {
		w.announcer.announce(ctx, w.Settings().Kube, notice{reason: reasonBadSettings, message: "keeping the last good settings: " + err.Error()})
	}
}

// watchNamespaces only wakes the grants loop, which reads the namespaces for
// itself. A burst of events becomes one pass, and a lost one costs an Interval.
func (w *Watcher) watchNamespaces(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	stream, err := w.Settings().Kube.streams.Resource(namespaces).Watch(ctx, metav1.ListOptions{LabelSelector: contract.InjectLabel})
	if err != nil {
		if ctx.Err() == nil {
			w.announcer.announce(ctx, w.Settings().Kube, notice{reason: reasonSyncFailed,
				message: "cannot watch namespaces, so labels are followed only every -interval: " + err.Error()})
		}
		return
	}
	defer stream.Stop()
	for range stream.ResultChan() {
		w.grants.wake()
	}
}
