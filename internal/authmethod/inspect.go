package authmethod

import (
	"context"
	"log/slog"
	"strings"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// This file lets legate doctor see what server-acl-init sees. Nothing here writes.

// ProbeAccount names the service account, without rights, that test logins use.
func ProbeAccount(cluster contract.Cluster) string { return probeName(cluster) }

// IsInClusterName reports whether a host name means the cluster of whoever resolves it.
func IsInClusterName(host string) bool { return isInClusterName(host) }

// OwnHosts returns the addresses of this cluster's API server that would be tried if no Host were given.
func OwnHosts(ctx context.Context, settings Settings) []string {
	settings.Values = config.Default()
	p := &pass{Settings: &settings, Options: &Options{Log: slog.New(slog.DiscardHandler)}}
	var hosts []string
	for _, c := range p.findHosts(ctx) {
		if c.failure == "" {
			hosts = append(hosts, c.name)
		}
	}
	return hosts
}

// ServiceNaming returns the opted-in namespaces, each with whether its service
// names are bare, and what is wrong with any namespace's label or annotations.
func ServiceNaming(ctx context.Context, kube *Kube, values *config.Values) (bare map[string]bool, faults []string, err error) {
	p := &pass{Settings: &Settings{Kube: kube, Values: values}}
	grants, notices, err := p.readGrants(ctx)
	bare = make(map[string]bool, len(grants))
	for _, granted := range grants {
		bare[granted.namespace] = granted.bareNames
	}
	for _, n := range notices {
		faults = append(faults, n.message)
	}
	return bare, faults, err
}

// Drift is how Consul differs from what server-acl-init would make of it.
type Drift struct {
	// Conflict says why the auth method is not this cluster's to keep. The rest is then empty.
	Conflict error
	// Changes are those that would be made to rules, roles and policies.
	Changes []string
	// MissingRoles are asked for by namespaces, and ForeignRules were made by someone else.
	MissingRoles, ForeignRules []string
}

// Drift plans the grants.
func (v *View) Drift(ctx context.Context) (drift Drift, err error) {
	p := *v.pass
	p.Options = &Options{DryRun: true, Log: slog.New(slog.DiscardHandler), Changed: func(change string) {
		// A role that is to be deleted has no rights and no tokens.
		if !strings.HasPrefix(change, "delete role ") {
			drift.Changes = append(drift.Changes, change)
		}
	}}
	found, err := p.surveyMethods(ctx)
	if err != nil {
		return drift, err
	}
	if drift.Conflict = p.checkMethod(found); drift.Conflict == nil {
		_, err = p.syncGrants(ctx, found)
	}
	for _, n := range p.notices {
		if n.reason == reasonForeignRule {
			drift.ForeignRules = append(drift.ForeignRules, n.message)
		} else if strings.Contains(n.message, " asks for the role ") {
			drift.MissingRoles = append(drift.MissingRoles, n.message)
		}
	}
	return drift, err
}
