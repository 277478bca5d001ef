package authmethod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// survey is what Consul holds of this cluster's, and under the names that it needs.
type survey struct {
	// methods and rules are ours alone; rules holds all of those methods' rules, oldest first.
	methods []method
	rules   []*api.ACLBindingRule
	scratch []scratchMethod
	// roles and policies are everyone's, by name.
	roles    map[string]*api.ACLRole
	policies map[string]*api.ACLPolicyListEntry
	// ours holds the IDs of the roles and policies that are ours.
	ours map[string]bool
	// rival is the method that has the configured name, if it is not ours.
	rival *api.ACLAuthMethodListEntry
}

// scratchMethod tells one use of a scratch method's name from the next.
type scratchMethod struct {
	name        string
	createIndex uint64
}

func methodID(name string, createIndex uint64) string { return fmt.Sprint(name, "@", createIndex) }

func (p *pass) listMethods(ctx context.Context) ([]*api.ACLAuthMethodListEntry, error) {
	methods, _, err := p.client.ACL().AuthMethodList(reading(ctx))
	if err != nil {
		return nil, failed("listing Consul's auth methods with the operator's token", err)
	}
	return methods, nil
}

// surveyMethods fills in the methods and their rules.
func (p *pass) surveyMethods(ctx context.Context) (*survey, error) {
	entries, err := p.listMethods(ctx)
	if err != nil {
		return nil, err
	}
	found := &survey{}
	for _, entry := range entries {
		id, configured := methodID(entry.Name, entry.CreateIndex), strings.EqualFold(entry.Name, p.Values.MethodName())
		if p.marked(entry.Description) && parseMark(entry.Description).purpose == purposeProof {
			found.scratch = append(found.scratch, scratchMethod{entry.Name, entry.CreateIndex})
			continue
		}
		if !configured && !p.owns(id, entry.Description, false) {
			continue
		}
		rules, _, err := p.client.ACL().BindingRuleList(entry.Name, reading(ctx))
		if err != nil {
			return nil, failed("listing the binding rules of "+entry.Name, err)
		}
		hasOurRule := slices.ContainsFunc(rules, func(rule *api.ACLBindingRule) bool { return p.marked(rule.Description) })
		if !p.owns(id, entry.Description, hasOurRule) {
			found.rival = entry
			continue
		}
		found.methods = append(found.methods, method{entry.Name, entry.Type})
		found.rules = append(found.rules, rules...)
	}
	slices.SortFunc(found.rules, func(a, b *api.ACLBindingRule) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return found, nil
}

// surveyRoles fills in the roles and policies.
func (p *pass) surveyRoles(ctx context.Context, found *survey) error {
	roles, _, err := p.client.ACL().RoleList(reading(ctx))
	if err != nil {
		return failed("listing Consul's roles", err)
	}
	policies, _, err := p.client.ACL().PolicyList(reading(ctx))
	if err != nil {
		return failed("listing Consul's policies", err)
	}
	found.roles, found.policies, found.ours = map[string]*api.ACLRole{}, map[string]*api.ACLPolicyListEntry{}, map[string]bool{}

	bound, linked := map[string]bool{}, map[string]bool{}
	for _, rule := range found.rules {
		if p.marked(rule.Description) && !strings.HasPrefix(parseMark(rule.Description).purpose, "role/") {
			bound[rule.BindName] = true
		}
	}
	for _, role := range roles {
		found.roles[role.Name] = role
		found.ours[role.ID] = p.owns(role.ID, role.Description, bound[role.Name] && p.isOurRoleName(role.Name))
		for _, link := range role.Policies {
			linked[link.Name] = linked[link.Name] || found.ours[role.ID] && link.Name == p.policyOf(role.Name)
		}
	}
	for _, policy := range policies {
		found.policies[policy.Name] = policy
		found.ours[policy.ID] = policy.Name != originalsName(p.cluster) && p.owns(policy.ID, policy.Description, linked[policy.Name])
	}
	return nil
}

func (o owner) isOurRoleName(name string) bool {
	return name == o.cluster.ClientRole() || roleNamespace(o.cluster, name) != ""
}

// policyOf names the policy that legate would give one of its roles.
func (o owner) policyOf(role string) string {
	if role == o.cluster.ClientRole() {
		return clientPolicyName(o.cluster)
	}
	return namespacePolicyName(o.cluster, roleNamespace(o.cluster, role))
}

// checkMethod refuses a configured method that is someone else's or of the wrong type.
func (p *pass) checkMethod(found *survey) error {
	name, kind := p.Values.MethodName(), p.Values.AuthMethod.Type
	existing := found.methods
	if rival := found.rival; rival != nil {
		if err := p.mayTake("auth method", rival.Name, rival.Description); err != nil {
			return err
		}
		existing = []method{{rival.Name, rival.Type}}
	}
	for _, m := range existing {
		if strings.EqualFold(m.name, name) && m.kind != kind {
			return fmt.Errorf("the auth method %q is of type %s, and Consul cannot change that to %s: "+
				"choose another authMethod.name, or leave it unset", name, m.kind, kind)
		}
	}
	return nil
}

// checkRoles refuses to go on if a wanted role or policy is someone else's.
func (p *pass) checkRoles(found *survey, wanted []role) error {
	for _, want := range wanted {
		if have := found.roles[want.name]; have != nil && !found.ours[have.ID] {
			if err := p.mayTake("role", have.Name, have.Description); err != nil {
				return err
			}
		}
		if have := found.policies[want.policy]; have != nil && !found.ours[have.ID] {
			if err := p.mayTake("policy", have.Name, have.Description); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) mayTake(kind, name, description string) error {
	if p.Values.AuthMethod.Adopt && !isMarked(description) {
		return nil
	}
	return &conflictError{kind: kind, name: name, theirs: parseMark(description), ours: p.owner}
}

// serverNames returns the node names that no node agent may write.
func (p *pass) serverNames(ctx context.Context) ([]string, error) {
	servers, meta, err := p.client.Catalog().Service("consul", "", reading(ctx))
	if err != nil {
		return nil, failed("looking up the servers' node names", err)
	}
	if meta.ResultsFilteredByACLs {
		return nil, errors.New(`the operator's token cannot see the servers' node names, which node agents must be kept from: ` +
			`give it node_prefix "" { policy = "read" } and service "consul" { policy = "read" }`)
	}
	if len(servers) == 0 {
		return nil, failed("looking up the servers' node names", api.StatusError{Code: 500, Body: "the catalog has no service named consul yet"})
	}
	names := map[string]bool{}
	for _, server := range servers {
		names[server.Node] = true
	}
	return slices.Sorted(maps.Keys(names)), nil
}
