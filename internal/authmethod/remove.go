package authmethod

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
)

// Remove takes this cluster's objects out of Consul, and the accounts that
// server-acl-init made out of the cluster. With a clusterUID it removes that
// cluster's objects from Consul instead, and settings.Kube may be nil.
func Remove(ctx context.Context, settings *Settings, options *Options, clusterUID string, patience time.Duration) error {
	return retry(ctx, settings, options, patience, func() error {
		if clusterUID != "" {
			p, err := newPassFor(ctx, clusterUID, settings, options, &memory{})
			if err != nil {
				return err
			}
			return p.remove(ctx)
		}
		p, err := newPass(ctx, settings, options, &memory{})
		if err != nil {
			return err
		}
		if err := p.remove(ctx); err != nil {
			return err
		}
		return p.removeAccounts(ctx)
	})
}

func (p *pass) remove(ctx context.Context) error {
	gossip, err := p.planGossipKeyRemoval(ctx)
	if err != nil {
		return err
	}
	if !p.Values.Global.ACLs.ManageSystemACLs {
		return p.apply(ctx, gossip...)
	}
	found, err := p.surveyMethods(ctx)
	if err != nil {
		return err
	}
	if err := p.surveyRoles(ctx, found); err != nil {
		return err
	}
	if err := p.checkRemovable(found); err != nil {
		return err
	}
	changes, err := p.planDNSTokenRemoval(ctx, found)
	if err != nil {
		return err
	}
	changes = append(changes, gossip...)
	for _, m := range found.methods {
		more, err := p.planMethodRemoval(ctx, found, m)
		if err != nil {
			return err
		}
		changes = append(changes, more...)
	}
	for _, name := range slices.Sorted(maps.Keys(found.roles)) {
		if role := found.roles[name]; found.ours[role.ID] {
			changes = append(changes, p.deleteRole(role))
		}
	}
	if err := p.sweep(ctx, found); err != nil {
		return err
	}
	return p.apply(ctx, slices.Concat(changes, p.planUnwantedPolicies(found, nil), p.planOriginalsRemoval(found))...)
}

// planMethodRemoval deletes a method, and so its rules and tokens, unless it has rules of someone else's.
func (p *pass) planMethodRemoval(ctx context.Context, found *survey, m method) ([]change, error) {
	ours, foreign := p.sortRules(slices.DeleteFunc(slices.Clone(found.rules), func(rule *api.ACLBindingRule) bool {
		return rule.AuthMethod != m.name
	}))
	if len(foreign) == 0 {
		return []change{{"delete auth method " + m.name + " with its binding rules and tokens", func(w *api.WriteOptions) error {
			return second(p.client.ACL().AuthMethodDelete(m.name, w))
		}}}, nil
	}
	p.Log.Warn(fmt.Sprintf("the auth method %s stays, because it has %d binding rules that legate did not make: "+
		"delete those and run -remove again, or give the method a reviewer's token of your own", m.name, len(foreign)))

	var changes []change
	for _, step := range planRules(ours, nil) {
		changes = append(changes, p.ruleChange(step))
	}
	tokens, _, err := p.client.ACL().TokenListFiltered(api.ACLTokenFilterOptions{AuthMethod: m.name}, reading(ctx))
	if err != nil {
		return nil, failed("listing the tokens of "+m.name, err)
	}
	for _, token := range tokens {
		if slices.ContainsFunc(token.Roles, func(link *api.ACLTokenRoleLink) bool { return found.ours[link.ID] }) {
			changes = append(changes, change{"delete token " + token.AccessorID, func(w *api.WriteOptions) error {
				return second(p.client.ACL().TokenDelete(token.AccessorID, w))
			}})
		}
	}
	return changes, nil
}
