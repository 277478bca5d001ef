package authmethod

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/contract"
)

// originals is what adoption replaced, kept so that it can be handed back.
//
// It is stored as a comment in the rules of a policy that nothing links to.
// It holds a reviewer's token, and a policy is readable by just those who
// could read that token in the method. Readers ignore fields that they do not
// know. Any other change needs a new version.
type originals struct {
	Version int              `json:"version"`
	Methods []originalMethod `json:"methods,omitempty"`
	Role    *api.ACLRole     `json:"role,omitempty"`
}

type originalMethod struct {
	Method *api.ACLAuthMethod `json:"method"`
	// Rules are those that legate deletes. The others stay where they are.
	Rules []*api.ACLBindingRule `json:"rules,omitempty"`
}

const (
	originalsVersion = 1
	purposeOriginals = "originals"
	commentStart     = "# "
)

func originalsName(cluster contract.Cluster) string { return string(cluster) + "_originals" }

func (o *originals) hasMethod(name string) bool {
	return slices.ContainsFunc(o.Methods, func(m originalMethod) bool { return strings.EqualFold(m.Method.Name, name) })
}

// originalsPolicy returns the policy that holds the originals, or nil.
func (p *pass) originalsPolicy(found *survey) *api.ACLPolicyListEntry {
	if entry := found.policies[originalsName(p.cluster)]; entry != nil && p.marked(entry.Description) {
		return entry
	}
	return nil
}

func (p *pass) readOriginals(ctx context.Context, found *survey) (*originals, error) {
	entry := p.originalsPolicy(found)
	if entry == nil {
		return &originals{Version: originalsVersion}, nil
	}
	policy, err := p.readPolicy(ctx, entry)
	if err != nil {
		return nil, err
	}
	kept := &originals{}
	err = json.Unmarshal([]byte(strings.TrimPrefix(policy.Rules, commentStart)), kept)
	if kept.Version > originalsVersion {
		return nil, fmt.Errorf("the policy %s has a record of version %d, and this server-acl-init reads %d: use the newer release that wrote it",
			entry.Name, kept.Version, originalsVersion)
	}
	if err != nil || kept.Version != originalsVersion || slices.ContainsFunc(kept.Methods, func(m originalMethod) bool { return m.Method == nil }) {
		return nil, fmt.Errorf("the policy %s, which records what was adopted, has been edited: restore it, or delete it and give up -hand-back", entry.Name)
	}
	return kept, nil
}

// clientRoleToAdopt returns the client role if it is about to be taken over.
func (p *pass) clientRoleToAdopt(found *survey) *api.ACLRole {
	if role := found.roles[p.cluster.ClientRole()]; role != nil && !found.ours[role.ID] {
		return role
	}
	return nil
}

// planOriginals returns the write that must come before anything is replaced.
// What is recorded stays: a later version of it may be legate's own.
func (p *pass) planOriginals(ctx context.Context, found *survey, s *subject) ([]change, error) {
	role := p.clientRoleToAdopt(found)
	if found.rival == nil && role == nil {
		return nil, nil
	}
	kept, err := p.readOriginals(ctx, found)
	if err != nil {
		return nil, err
	}
	if kept.Role == nil {
		kept.Role = role
	}
	if found.rival != nil && s.stored != nil && !isMarked(s.stored.Description) && !kept.hasMethod(s.name) {
		rules, _, err := p.client.ACL().BindingRuleList(s.stored.Name, reading(ctx))
		if err != nil {
			return nil, failed("listing the binding rules of "+s.name, err)
		}
		doomed, _ := p.sortRules(rules)
		kept.Methods = append(kept.Methods, originalMethod{s.stored, doomed})
	}
	return p.planRecord(ctx, found, kept)
}

func (p *pass) planRecord(ctx context.Context, found *survey, kept *originals) ([]change, error) {
	name := originalsName(p.cluster)
	if have := found.policies[name]; have != nil && !p.marked(have.Description) {
		return nil, &conflictError{kind: "policy", name: name, theirs: parseMark(have.Description), ours: p.owner}
	}
	encoded, err := json.Marshal(kept)
	if err != nil {
		return nil, err
	}
	return p.planPolicy(ctx, found, role{
		policy: name, description: p.describe("What was adopted, for -hand-back. It grants nothing", purposeOriginals),
		rules: commentStart + string(encoded) + "\n",
	})
}

// inheritedPolicies names the policies that the client role had. They stay
// linked while authMethod.adopt is set, so that no running agent loses a right.
func (p *pass) inheritedPolicies(ctx context.Context, found *survey) ([]string, error) {
	if !p.Values.AuthMethod.Adopt {
		return nil, nil
	}
	kept, err := p.readOriginals(ctx, found)
	if err != nil {
		return nil, err
	}
	if kept.Role == nil {
		kept.Role = p.clientRoleToAdopt(found)
	}
	return slices.DeleteFunc(livePolicies(kept.Role, found), func(name string) bool { return name == clientPolicyName(p.cluster) }), nil
}

// livePolicies names those of a role's policies that still exist, under the names that they now have.
func livePolicies(role *api.ACLRole, found *survey) (names []string) {
	if role == nil {
		return nil
	}
	for _, link := range role.Policies {
		for name, policy := range found.policies {
			if policy.ID == link.ID {
				names = append(names, name)
			}
		}
	}
	return names
}

func policyLinks(names []string) (links []*api.ACLRolePolicyLink) {
	for _, name := range names {
		links = append(links, &api.ACLRolePolicyLink{Name: name})
	}
	return links
}

// Adopting reports whether consul-k8s may still have pods that log in.
func (v *View) Adopting() bool { return v.pass.Values.AuthMethod.Adopt }
