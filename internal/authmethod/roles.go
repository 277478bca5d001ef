package authmethod

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"
)

// planRole returns the changes that make a role and its policy as wanted.
func (p *pass) planRole(ctx context.Context, found *survey, want role) ([]change, error) {
	var changes []change
	role := &api.ACLRole{Name: want.name, Description: want.description}
	if want.policy != "" {
		var err error
		if changes, err = p.planPolicy(ctx, found, want); err != nil {
			return nil, err
		}
		role.Policies = policyLinks(append([]string{want.policy}, want.inherited...))
	}
	have := found.roles[want.name]
	switch {
	case have == nil:
		changes = append(changes, change{"create role " + want.name, func(w *api.WriteOptions) error {
			created, _, err := p.client.ACL().RoleCreate(role, w)
			if err == nil {
				p.remember(created.ID)
			}
			return err
		}})
	case !sameRole(have, role):
		role.ID = have.ID
		changes = append(changes, change{"update role " + want.name, func(w *api.WriteOptions) error {
			return last(p.client.ACL().RoleUpdate(role, w))
		}})
	}
	return changes, nil
}

func sameRole(have, want *api.ACLRole) bool {
	return have.Description == want.Description &&
		len(have.ServiceIdentities)+len(have.NodeIdentities)+len(have.TemplatedPolicies) == 0 &&
		slices.EqualFunc(have.Policies, want.Policies, func(a, b *api.ACLRolePolicyLink) bool { return a.Name == b.Name })
}

func (p *pass) planPolicy(ctx context.Context, found *survey, want role) ([]change, error) {
	policy := &api.ACLPolicy{Name: want.policy, Description: want.description, Rules: want.rules}
	if entry := found.policies[want.policy]; entry != nil {
		have, err := p.readPolicy(ctx, entry)
		if err != nil || have.Rules == policy.Rules && have.Description == policy.Description && len(have.Datacenters) == 0 {
			return nil, err
		}
		policy.ID = entry.ID
		return []change{{"update policy " + policy.Name, func(w *api.WriteOptions) error {
			return last(p.client.ACL().PolicyUpdate(policy, w))
		}}}, nil
	}
	return []change{{"create policy " + policy.Name, func(w *api.WriteOptions) error {
		created, _, err := p.client.ACL().PolicyCreate(policy, w)
		if err == nil {
			p.remember(created.ID)
			p.memory.policies.Store(created.ID, created)
		}
		return err
	}}}, nil
}

func (p *pass) readPolicy(ctx context.Context, entry *api.ACLPolicyListEntry) (*api.ACLPolicy, error) {
	cached, _ := p.memory.policies.Load(entry.ID)
	if policy, ok := cached.(*api.ACLPolicy); ok && policy.ModifyIndex == entry.ModifyIndex {
		return policy, nil
	}
	policy, _, err := p.client.ACL().PolicyRead(entry.ID, reading(ctx))
	if err != nil {
		return nil, failed("reading policy "+entry.Name, err)
	}
	p.memory.policies.Store(entry.ID, policy)
	return policy, nil
}

// planUnwantedPolicies takes the rights from tokens that exist, at once.
func (p *pass) planUnwantedPolicies(found *survey, wanted []role) []change {
	unwanted := maps.Clone(found.policies)
	for _, want := range wanted {
		delete(unwanted, want.policy)
	}
	var changes []change
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		if id := unwanted[name].ID; found.ours[id] {
			changes = append(changes, change{"delete policy " + name, func(w *api.WriteOptions) error {
				return p.forget(id, second(p.client.ACL().PolicyDelete(id, w)))
			}})
		}
	}
	return changes
}

func (p *pass) deleteRole(role *api.ACLRole) change {
	return change{"delete role " + role.Name, func(w *api.WriteOptions) error {
		return p.forget(role.ID, second(p.client.ACL().RoleDelete(role.ID, w)))
	}}
}

// forget drops an object from memory if its deletion succeeded.
func (p *pass) forget(id string, err error) error {
	if err == nil {
		p.memory.owned.Delete(id)
		p.memory.policies.Delete(id)
	}
	return err
}
