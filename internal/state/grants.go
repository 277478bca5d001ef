package state

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/suggest"
)

// grants is what roles and tokens have in common.
type grants struct {
	policies  []*api.ACLLink
	services  []*api.ACLServiceIdentity
	nodes     []*api.ACLNodeIdentity
	templated []*api.ACLTemplatedPolicy
}

func (g grants) addTo(f *fields) {
	var services, nodes, templated []string
	for _, identity := range g.services {
		if len(identity.Datacenters) == 0 {
			services = append(services, identity.ServiceName)
		}
		for _, datacenter := range identity.Datacenters {
			services = append(services, identity.ServiceName+" in "+datacenter)
		}
	}
	for _, identity := range g.nodes {
		nodes = append(nodes, identity.NodeName+" in "+identity.Datacenter)
	}
	for _, policy := range g.templated {
		templated = append(templated, policy.TemplateName)
	}
	f.set("policies", linkNames(g.policies))
	f.set("serviceIdentities", services)
	f.set("nodeIdentities", nodes)
	f.set("templatedPolicies", templated)
}

func linkNames(links []*api.ACLLink) (names []string) {
	for _, link := range links {
		names = append(names, strings.ToLower(link.Name))
	}
	return names
}

// links holds each name or ID as a name, until resolveLinks has seen Consul.
func (d *Document) links(path string, names []string) (links []*api.ACLLink) {
	for i, name := range names {
		if name == "" {
			d.fault(fmt.Sprintf("%s[%d]", path, i), "is empty: give a name or an ID")
		}
		links = append(links, &api.ACLLink{Name: name})
	}
	return links
}

func (d *Document) compileGrants(spec *v1alpha1.Grants) grants {
	g := grants{policies: d.links("spec.policies", spec.Policies)}
	seen := map[string]bool{}
	for i, identity := range spec.ServiceIdentities {
		path := fmt.Sprintf("spec.serviceIdentities[%d]", i)
		d.checkName(path+".name", identity.Name, identityName)
		d.checkNames(path+".datacenters", identity.Datacenters, plainName)
		if seen[identity.Name] {
			d.fault(path+".name", "is given twice: merge the two")
		}
		seen[identity.Name] = true
		g.services = append(g.services, &api.ACLServiceIdentity{ServiceName: identity.Name, Datacenters: identity.Datacenters})
	}
	for i, identity := range spec.NodeIdentities {
		path := fmt.Sprintf("spec.nodeIdentities[%d]", i)
		d.checkName(path+".name", identity.Name, identityName)
		d.checkName(path+".datacenter", identity.Datacenter, plainName)
		g.nodes = append(g.nodes, &api.ACLNodeIdentity{NodeName: identity.Name, Datacenter: identity.Datacenter})
	}
	return g
}

// aclNames holds Consul's policies and roles, each listed at most once.
type aclNames struct {
	policies, roles directory
	roleByID        map[string]*api.ACLRole
}

// directory finds an object by its lower-case name or by its ID.
type directory map[string]api.ACLLink

func (d directory) add(id, name string) {
	link := api.ACLLink{ID: id, Name: name}
	d[id], d[strings.ToLower(name)] = link, link
}

func (s *session) policyNames(ctx context.Context) (directory, error) {
	if s.acl.policies == nil {
		list, _, err := s.Client.ACL().PolicyList(reading(ctx, ""))
		if err != nil {
			return nil, failed("listing the policies", err)
		}
		// There is always global-management. Without acl:read the list is empty.
		if len(list) == 0 {
			return nil, hidden(`acl = "read"`)
		}
		s.acl.policies = directory{}
		for _, entry := range list {
			s.acl.policies.add(entry.ID, entry.Name)
		}
	}
	return s.acl.policies, nil
}

func (s *session) roleNames(ctx context.Context) (directory, error) {
	if s.acl.roles == nil {
		// This proves the right that an empty list of roles would not.
		if _, err := s.policyNames(ctx); err != nil {
			return nil, err
		}
		list, _, err := s.Client.ACL().RoleList(reading(ctx, ""))
		if err != nil {
			return nil, failed("listing the roles", err)
		}
		s.acl.roles, s.acl.roleByID = directory{}, map[string]*api.ACLRole{}
		for _, role := range list {
			s.acl.roles.add(role.ID, role.Name)
			s.acl.roleByID[role.ID] = role
		}
	}
	return s.acl.roles, nil
}

// resolveLinks turns IDs into names, and makes sure that each will exist.
func (s *session) resolveLinks(of kind, existing directory, links []*api.ACLLink) ([]*api.ACLLink, error) {
	var resolved []*api.ACLLink
	for _, link := range links {
		name := link.Name
		found, exists := existing[strings.ToLower(name)]
		if exists {
			name = found.Name
		}
		switch target := s.changes[ref{kind: of, id: strings.ToLower(name)}]; {
		case target != nil && target.Action == Delete:
			return nil, fmt.Errorf("it links the %s %q, which is being removed: declare that again, or remove the link", of, name)
		case target != nil && target.want != nil && target.Err != nil && target.Conflict == "" && !exists:
			return nil, fmt.Errorf("it links the %s %q, which cannot be made: see %s", of, name, target.Source)
		case !exists && (target == nil || target.want == nil):
			return nil, fmt.Errorf("it links the %s %q, which is neither declared nor in Consul%s", of, name, s.nearest(of, existing, name))
		}
		resolved = append(resolved, &api.ACLLink{Name: name})
	}
	return resolved, nil
}

func (s *session) nearest(of kind, existing directory, name string) string {
	var known []string
	for _, link := range existing {
		known = append(known, link.Name)
	}
	for at, c := range s.changes {
		if at.kind == of && c.want != nil {
			known = append(known, at.id)
		}
	}
	if len(known) == 0 {
		return ""
	}
	return fmt.Sprintf(". Did you mean %s?", suggest.Nearest(name, known))
}

// unlessAbsent returns nil if err only says that an ACL object does not exist.
// "ACL not found" may as well be about the caller's token, so that is checked.
func (s *session) unlessAbsent(ctx context.Context, action string, err error) error {
	var reply api.StatusError
	notFound := errors.As(err, &reply) && (reply.Code == http.StatusNotFound || consul.Diagnose(err).Class == consul.TokenNotFound)
	if notFound {
		_, _, err = s.Client.ACL().TokenReadSelf(reading(ctx, ""))
	}
	return failed(action, err)
}
