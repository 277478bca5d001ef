package state

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/state/rules"
)

type policy struct{ *api.ACLPolicy }

// Consul finds a policy or a role by its name in any letter case.
func (p *policy) ref() ref { return ref{kind: kindPolicy, id: strings.ToLower(p.Name)} }

func (p *policy) fields() (f fields) {
	f.text("name", p.Name)
	f.text("description", p.Description)
	f.set("datacenters", p.Datacenters)
	f.text("rules", p.Rules)
	return f
}

// reservedName matches Consul's own policy, and the policies and roles that
// server-acl-init makes for any global.name.
var reservedName = regexp.MustCompile(
	`(?i)^(global-management|[a-z0-9-]+(-client-acl-role|_node_agents|_(ns_[a-z0-9-]+(_[0-9a-f]{12})?|agent_[a-z0-9-]+_[0-9a-f]{12})))$`)

// isLegates recognises the mark that server-acl-init puts in a description.
func isLegates(description string) bool {
	return strings.Contains(description, "["+contract.Prefix+"v")
}

var errLegates = errors.New("it is server-acl-init's own, and cannot be declared: choose another name")

func (d *Document) aclName(name, description string) string {
	name = d.nameOr("spec.name", name, plainName)
	if reservedName.MatchString(name) {
		d.fault("spec.name", "is %q, which is reserved for Consul or server-acl-init: choose another", name)
	}
	d.checkDescription(description)
	return name
}

func (d *Document) checkDescription(description string) {
	if isLegates(description) {
		d.fault("spec.description", "holds server-acl-init's mark, [%sv...]: remove it", contract.Prefix)
	}
}

func (d *Document) compilePolicy(spec *v1alpha1.ACLPolicySpec) *policy {
	p := &policy{&api.ACLPolicy{Name: d.aclName(spec.Name, spec.Description), Description: spec.Description, Datacenters: spec.Datacenters}}
	d.checkNames("spec.datacenters", spec.Datacenters, plainName)
	switch list, hcl, legacy := len(spec.Rules) > 0, spec.HCL != "", spec.LegacyRules != ""; {
	case list && !hcl && !legacy:
		for i, rule := range spec.Rules {
			if field, err := rules.Check(rule); err != nil {
				d.fault(fmt.Sprintf("spec.rules[%d].%s", i, field), "is refused: %v", err)
			}
		}
		if len(d.faults) == 0 {
			p.Rules = rules.Render(spec.Rules)
		}
	case hcl && !list && !legacy:
		p.Rules = spec.HCL
		if err := rules.CheckHCL(spec.HCL); err != nil {
			d.fault("spec.hcl", "is refused: %v", err)
		}
	case legacy && !list && !hcl:
		var err error
		if p.Rules, err = rules.FromLegacy(spec.LegacyRules); err != nil {
			d.fault("spec.legacyRules", "is refused: %v", err)
		}
	default:
		d.fault("spec", "needs exactly one of rules, hcl and legacyRules")
	}
	return p
}

func (s *session) readPolicies(ctx context.Context, changes []*Change) error {
	names, err := s.policyNames(ctx)
	if err != nil {
		return err
	}
	return inParallel(ctx, changes, func(ctx context.Context, c *Change) (err error) {
		if c.ID = names[c.ref.id].ID; c.ID == "" {
			return nil
		}
		if c.have, err = s.readPolicy(ctx, c.ID); c.have != nil && isLegates(as[*policy](c.have).Description) {
			c.invalid(errLegates)
		}
		return err
	})
}

func (s *session) readPolicy(ctx context.Context, id string) (resource, error) {
	found, _, err := s.Client.ACL().PolicyRead(id, reading(ctx, ""))
	if err != nil || found == nil {
		return nil, s.unlessAbsent(ctx, "reading the policy "+id, err)
	}
	return &policy{found}, nil
}

func (s *session) writePolicy(ctx context.Context, c *Change) error {
	reread := func() (resource, error) { return s.readPolicy(ctx, c.ID) }
	return s.writeMarked(ctx, c, reread, func() error {
		acl := s.Client.ACL()
		if c.Action == Delete {
			_, err := acl.PolicyDelete(c.ID, writing(ctx))
			return failed("deleting", err)
		}
		want, write := *as[*policy](c.want).ACLPolicy, acl.PolicyCreate
		if want.ID = c.ID; c.Action == Update {
			write = acl.PolicyUpdate
		}
		written, _, err := write(&want, writing(ctx))
		if err == nil {
			c.ID = written.ID
		}
		return failed("writing", err)
	})
}
