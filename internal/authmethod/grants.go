package authmethod

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/config"
)

// goal is what Consul should hold for this cluster, besides its methods.
type goal struct {
	agents []config.ServiceAccount
	grants []grant
	// roles starts with the client role.
	roles []role
}

// readGoal completes a survey and reads the goal. The cluster is read last, so
// that whatever another copy has just granted is judged by a later answer.
func (p *pass) readGoal(ctx context.Context, found *survey) (*goal, []notice, error) {
	if err := p.surveyRoles(ctx, found); err != nil {
		return nil, nil, err
	}
	servers, err := p.serverNames(ctx)
	if err != nil {
		return nil, nil, err
	}
	grants, notices, err := p.readGrants(ctx)
	if err != nil {
		return nil, nil, err
	}
	wanted := &goal{agents: slices.Clone(p.Values.AuthMethod.NodeAgents), grants: grants, roles: []role{p.clientRole(servers)}}
	slices.SortFunc(wanted.agents, func(a, b config.ServiceAccount) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	wanted.agents = slices.Compact(wanted.agents)
	if wanted.roles[0].inherited, err = p.inheritedPolicies(ctx, found); err != nil {
		return nil, nil, err
	}
	if p.Values.DNSEnabled() {
		wanted.roles[0].rules += aclRule("key", p.cluster.DNSTokenPath(), "read")
		wanted.roles = append(wanted.roles, p.dnsRole())
	}
	for _, agent := range wanted.agents {
		wanted.roles = append(wanted.roles, p.agentRole(agent))
	}
	for _, granted := range grants {
		wanted.roles = append(wanted.roles, p.namespaceRole(granted))
	}
	return wanted, notices, p.checkRoles(found, wanted.roles)
}

// syncGrants brings the roles, policies and rules of the surveyed methods into
// line, and returns how many namespaces are granted.
func (p *pass) syncGrants(ctx context.Context, found *survey) (int, error) {
	wanted, notices, err := p.readGoal(ctx, found)
	if err != nil {
		return 0, err
	}
	p.notices = append(p.notices, notices...)
	p.noteMissingRoles(found, wanted)

	var changes []change
	for _, want := range wanted.roles {
		more, err := p.planRole(ctx, found, want)
		if err != nil {
			return 0, err
		}
		changes = append(changes, more...)
	}
	if err := p.retireDNSToken(ctx, found); err != nil {
		return 0, err
	}
	held, unheld, err := p.retiredRoles(ctx, found, wanted)
	if err != nil {
		return 0, err
	}
	// A namespace that opted out keeps its service names for as long as it has tokens.
	var reserved []string
	for _, granted := range wanted.grants {
		reserved = append(reserved, granted.namespace)
	}
	for _, retired := range held {
		reserved = append(reserved, roleNamespace(p.cluster, retired.Name))
	}
	var rules []*api.ACLBindingRule
	for _, m := range found.methods {
		rules = append(rules, p.bindings(m, wanted.agents, wanted.grants, reserved)...)
	}
	ours, foreign := p.sortRules(found.rules)
	for _, rule := range foreign {
		p.notify(reasonForeignRule, "auth method %s has the binding rule %s, which legate did not make and which may grant "+
			"pods outside the opted-in namespaces: delete it unless it is needed", rule.AuthMethod, rule.ID)
	}
	for _, step := range planRules(ours, rules) {
		changes = append(changes, p.ruleChange(step))
	}
	changes = append(changes, p.planUnwantedPolicies(found, wanted.roles)...)
	for _, retired := range unheld {
		changes = append(changes, p.deleteRole(retired))
	}
	if err := p.apply(ctx, changes...); err != nil {
		return 0, err
	}
	return len(wanted.grants), p.syncDNSToken(ctx)
}

// retiredRoles returns our roles that are no longer wanted. One that tokens
// hold stays, without rights: tokens link to a role by ID, so only then does
// labelling the namespace again give running pods their rights back.
func (p *pass) retiredRoles(ctx context.Context, found *survey, wanted *goal) (held, unheld []*api.ACLRole, err error) {
	retired := maps.Clone(found.roles)
	for _, want := range wanted.roles {
		delete(retired, want.name)
	}
	for _, name := range slices.Sorted(maps.Keys(retired)) {
		role := retired[name]
		if !found.ours[role.ID] {
			continue
		}
		tokens, _, err := p.client.ACL().TokenListFiltered(api.ACLTokenFilterOptions{Role: role.ID}, reading(ctx))
		if err != nil {
			return nil, nil, failed("listing the tokens of role "+name, err)
		}
		if len(tokens) > 0 {
			held = append(held, role)
		} else {
			unheld = append(unheld, role)
		}
	}
	return held, unheld, nil
}

// noteMissingRoles speaks up because Consul binds a missing role in silence.
func (p *pass) noteMissingRoles(found *survey, wanted *goal) {
	for _, granted := range wanted.grants {
		for _, name := range granted.roles {
			if found.roles[name] == nil && name != p.cluster.ClientRole() {
				p.notices = append(p.notices, notice{reasonBadNamespace, granted.namespace, "namespace " + granted.namespace +
					" asks for the role " + name + ", which Consul does not have: create it, then restart the pods that need it"})
			}
		}
	}
}
