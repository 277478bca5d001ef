// Package reaper deletes the Consul tokens that no running pod holds.
//
// A token goes only after every sweep through a whole grace period has found
// against it, each by fresh answers from Consul and then from the API server.
package reaper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/metadata"

	"github.com/legate-k8s/legate/internal/consul"
)

// Grants says which tokens are this cluster's, and what their roles vouch for.
type Grants interface {
	Consul() *api.Client
	// Methods names this cluster's auth methods.
	Methods(ctx context.Context) ([]string, error)
	// NamespaceOf returns the only namespace whose pods can hold a role, or "".
	NamespaceOf(role string) string
	// IsNodeAgent reports whether such a role is a node agent's.
	IsNodeAgent(role string) bool
	// GrantedRoles returns those of such roles that a login may still get.
	GrantedRoles(ctx context.Context) ([]string, error)
	// Adopting reports whether consul-k8s may still hold tokens. Before 1.0 its logins name no pod.
	Adopting() bool
}

// Stray is a token that no running pod should hold.
type Stray struct {
	Accessor string
	// Pod is the pod that the login named.
	Pod    string
	Reason Reason
}

// Find returns this cluster's stray tokens, whatever their age.
func Find(ctx context.Context, grants Grants, kube metadata.Interface) ([]Stray, error) {
	// Tokens first: each one's pod then existed before the cluster was asked.
	tokens, err := listTokens(ctx, grants)
	if err != nil || len(tokens) == 0 {
		return nil, err
	}
	seen := cluster{roles: map[string]bool{}, namespaces: map[string]bool{}}
	if seen.pods, err = listPods(ctx, kube, tokens); err != nil {
		return nil, err
	}
	roles, err := grants.GrantedRoles(ctx)
	if err != nil {
		return nil, err
	}
	for _, role := range roles {
		seen.roles[role], seen.namespaces[grants.NamespaceOf(role)] = true, true
	}
	condemned := judge(tokens, seen)
	var strays []Stray
	for _, t := range tokens {
		if reason := condemned[t.accessor]; reason != "" && (t.pod.name != "" || !grants.Adopting()) {
			stray := Stray{Accessor: t.accessor, Reason: reason}
			if t.pod.name != "" {
				stray.Pod = t.pod.namespace + "/" + t.pod.name
			}
			strays = append(strays, stray)
		}
	}
	return strays, nil
}

// Reaper deletes tokens that have been strays for a grace period.
type Reaper struct {
	grace time.Duration
	log   *slog.Logger
	// since holds when each stray was first found.
	since map[string]time.Time

	reaped    *prometheus.CounterVec
	lastSweep prometheus.Gauge
}

// New returns a Reaper and registers its metrics.
func New(grace time.Duration, log *slog.Logger, metrics prometheus.Registerer) *Reaper {
	r := &Reaper{
		grace: grace, log: log,
		reaped: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "legate_tokens_reaped_total",
			Help: "Consul tokens deleted because no running pod should hold them.",
		}, []string{"reason"}),
		lastSweep: promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
			Name: "legate_reaper_last_sweep_timestamp_seconds",
			Help: "When the reaper last saw both the cluster and Consul, and finished a sweep.",
		}),
	}
	for _, reason := range reasons {
		r.reaped.WithLabelValues(string(reason))
	}
	return r
}

// Interval is how long to wait between sweeps.
func (r *Reaper) Interval() time.Duration { return r.grace / 4 }

// Interrupt starts every grace period again. Call it when a sweep could not be begun.
func (r *Reaper) Interrupt() { r.since = nil }

// Sweep finds the strays, and deletes those whose grace period is over.
func (r *Reaper) Sweep(ctx context.Context, grants Grants, kube metadata.Interface) error {
	began := time.Now()
	strays, err := Find(ctx, grants, kube)
	if err != nil {
		r.Interrupt()
		return err
	}
	// What was seen goes stale too, while a long list of tokens is deleted.
	deadline := time.Now().Add(maxStaleness)
	for _, stray := range r.overdue(strays, began, time.Now()) {
		if time.Now().After(deadline) {
			break
		}
		_, err := grants.Consul().ACL().TokenDelete(stray.Accessor, new(api.WriteOptions).WithContext(ctx))
		if reply := (api.StatusError{}); errors.As(err, &reply) && reply.Code == 404 {
			continue
		}
		if err != nil {
			return fmt.Errorf("deleting the token %s: %w", stray.Accessor, consul.Diagnose(err))
		}
		r.reaped.WithLabelValues(string(stray.Reason)).Inc()
		r.log.Info("deleted a token", "accessor", stray.Accessor, "pod", stray.Pod, "reason", stray.Reason)
	}
	r.lastSweep.SetToCurrentTime()
	return nil
}

const maxStaleness = 30 * time.Second

// overdue counts from the end of the sweep that first found a stray to the beginning of this one.
func (r *Reaper) overdue(strays []Stray, began, ended time.Time) []Stray {
	var due []Stray
	since := make(map[string]time.Time, len(strays))
	for _, stray := range strays {
		first, known := r.since[stray.Accessor]
		if !known {
			first = ended
		}
		since[stray.Accessor] = first
		if began.Sub(first) >= r.grace {
			due = append(due, stray)
		}
	}
	r.since = since
	return due
}
