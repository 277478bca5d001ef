// Package monitor runs the checks of external services, which Consul stores
// but never runs.
package monitor

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/state"
)

// DefaultRefresh is how long a new check may wait for its first run.
const DefaultRefresh = 10 * time.Second

// Monitor runs one owner's checks.
type Monitor struct {
	Connect func(context.Context) (*api.Client, error)
	Owner   string
	// Refresh is how often the catalog is read for new, changed and removed checks.
	Refresh time.Duration
	Log     *slog.Logger

	client  atomic.Pointer[api.Client]
	runners map[place]*runner
	running sync.WaitGroup
}

type place struct{ node, check string }

// Run returns when ctx ends. With failFast it returns the first refresh's
// error; otherwise, and later, it keeps the checks that it knows and tries again.
func (m *Monitor) Run(ctx context.Context, failFast bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer m.running.Wait()
	defer cancel()
	ticker := time.NewTicker(m.Refresh)
	defer ticker.Stop()
	for ; ; failFast = false {
		if err := m.refresh(ctx); err != nil && ctx.Err() == nil {
			if failFast {
				return err
			}
			m.Log.Error("Cannot read the checks; those already known go on", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (m *Monitor) refresh(ctx context.Context) error {
	client, err := m.Connect(ctx)
	if err != nil {
		return err
	}
	m.client.Store(client)
	checks, unseen, err := state.OwnedChecks(ctx, client, m.Owner)
	if err != nil {
		return err
	}
	if len(unseen) > 0 {
		m.Log.Warn("Consul hid services from this token, so their checks do not run; give it node read and service write", "services", unseen)
	}

	kept := make(map[place]*runner, len(checks))
	changed := m.runners == nil || len(m.runners) != len(checks)
	for _, check := range checks {
		at := place{check.Node, check.CheckID}
		r := m.runners[at]
		if r != nil && reflect.DeepEqual(r.check.Definition, check.Definition) {
			delete(m.runners, at)
			r.status.Store(&check.Status)
		} else {
			r, changed = m.start(ctx, check), true
		}
		kept[at] = r
	}
	for _, r := range m.runners {
		r.stop()
	}
	if m.runners = kept; changed {
		m.Log.Info("Running checks", "owner", m.Owner, "count", len(kept))
	}
	return nil
}

// runner runs one definition of one check.
type runner struct {
	check *api.HealthCheck
	// status is what Consul held when it was last read or written.
	status atomic.Pointer[string]
	stop   context.CancelFunc
}

func (m *Monitor) start(ctx context.Context, check *api.HealthCheck) *runner {
	ctx, stop := context.WithCancel(ctx)
	r := &runner{check: check, stop: stop}
	r.status.Store(&check.Status)
	m.running.Go(func() {
		interval := check.Definition.IntervalDuration
		if interval < time.Second {
			interval = state.DefaultInterval
		}
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			// A probe that was cut short says nothing about the service.
			if found := probe(ctx, &check.Definition); ctx.Err() == nil && found.status != *r.status.Load() {
				if err := m.write(ctx, r, found); err != nil && ctx.Err() == nil {
					m.Log.Error("Cannot write a check's status", "node", check.Node, "check", check.CheckID, "error", err)
				}
			}
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	})
	return r
}

// write uses check-and-set, so it never brings back a check that an apply has just changed or removed.
func (m *Monitor) write(ctx context.Context, r *runner, found result) error {
	client, options := m.client.Load(), new(api.QueryOptions).WithContext(ctx)
	checks, _, err := client.Health().Node(r.check.Node, options)
	if err != nil {
		return consul.Diagnose(err)
	}
	for _, check := range checks {
		if check.CheckID != r.check.CheckID || !reflect.DeepEqual(check.Definition, r.check.Definition) {
			continue
		}
		if was := check.Status; was != found.status {
			check.Status, check.Output = found.status, found.output
			ok, reply, _, err := client.Txn().Txn(api.TxnOps{{Check: &api.CheckTxnOp{Verb: api.CheckCAS, Check: *check}}}, options)
			if err != nil {
				return err
			}
			if !ok {
				return refusal(reply.Errors)
			}
			m.Log.Info("A check changed", "node", check.Node, "check", check.CheckID, "status", found.status, "was", was, "output", found.output)
		}
		r.status.Store(&found.status)
	}
	return nil
}

func refusal(faults api.TxnErrors) (err error) {
	for _, fault := range faults {
		err = errors.Join(err, errors.New(fault.What))
	}
	return err
}
