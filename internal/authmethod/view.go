package authmethod

import (
	"context"
	"strings"

	"github.com/hashicorp/consul/api"
)

// View tells a reaper which tokens are this cluster's, and what they vouch for.
type View struct{ pass *pass }

// NewView connects to the cluster and to Consul.
func NewView(ctx context.Context, settings *Settings) (*View, error) {
	p, err := newPass(ctx, settings, &Options{}, &memory{})
	if err != nil {
		return nil, err
	}
	return &View{p}, nil
}

// Consul returns the client of a server that has just answered.
func (v *View) Consul() *api.Client { return v.pass.client }

// Methods names the auth methods that bear this cluster's mark.
func (v *View) Methods(ctx context.Context) ([]string, error) {
	entries, err := v.pass.listMethods(ctx)
	var names []string
	for _, entry := range entries {
		if v.pass.marked(entry.Description) && parseMark(entry.Description).purpose != purposeProof {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

// NamespaceOf returns the only namespace whose pods can hold a role, or "" for any other role.
func (v *View) NamespaceOf(role string) string { return roleNamespace(v.pass.cluster, role) }

// IsNodeAgent reports whether a role is one that only a node agent can hold.
func (v *View) IsNodeAgent(role string) bool {
	return strings.HasPrefix(role, agentRolePrefix(v.pass.cluster))
}

// GrantedRoles returns the roles that vouch for the opted-in namespaces and the listed node agents.
func (v *View) GrantedRoles(ctx context.Context) ([]string, error) {
	grants, _, err := v.pass.readGrants(ctx)
	var roles []string
	for _, granted := range grants {
		roles = append(roles, v.pass.cluster.NamespaceRole(granted.namespace))
	}
	for _, agent := range v.pass.Values.AuthMethod.NodeAgents {
		roles = append(roles, agentRoleName(v.pass.cluster, agent))
	}
	return roles, err
}
