package controller

import (
	"context"
	"log/slog"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/state"
	"github.com/legate-k8s/legate/internal/state/monitor"
	"github.com/legate-k8s/legate/internal/state/reconcile"
)

// setupState reconciles the legate.consul kinds, and runs their checks.
func setupState(mgr manager.Manager, values *config.Values) error {
	if !values.State.Enabled {
		return nil
	}
	connector := &state.Connector{Values: values}
	log := slog.Default().With("feature", "state")
	if err := reconcile.Setup(mgr, values, connector, log); err != nil || !values.State.Monitor {
		return err
	}
	checks := &monitor.Monitor{Connect: connector.Connect, Owner: values.StateOwner(), Refresh: min(values.State.Interval, monitor.DefaultRefresh), Log: log}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return checks.Run(ctx, false) }))
}
