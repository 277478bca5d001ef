package state

import (
	"context"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

type role struct {
	name, description string
	grants
}

func roleOf(r *api.ACLRole) *role {
	return &role{r.Name, r.Description, grants{r.Policies, r.ServiceIdentities, r.NodeIdentities, r.TemplatedPolicies}}
}

func (r *role) ref() ref { return ref{kind: kindRole, id: strings.ToLower(r.name)} }

func (r *role) fields() (f fields) {
	f.text("name", r.name)
	f.text("description", r.description)
	r.addTo(&f)
	return f
}

func (d *Document) compileRole(spec *v1alpha1.ACLRoleSpec) *role {
	return &role{d.aclName(spec.Name, spec.Description), spec.Description, d.compileGrants(&spec.Grants)}
}

func (s *session) readRoles(ctx context.Context, changes []*Change) error {
	names, err := s.roleNames(ctx)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.want != nil {
			want := *as[*role](c.want)
			want.policies, c.Err = s.resolveLinks(kindPolicy, s.acl.policies, want.policies)
			c.want = &want
		}
		if found := s.acl.roleByID[names[c.ref.id].ID]; found != nil {
			if c.have, c.ID = roleOf(found), found.ID; isLegates(found.Description) {
				c.invalid(errLegates)
			}
		}
	}
	return nil
}

func (s *session) writeRole(ctx context.Context, c *Change) error {
	acl := s.Client.ACL()
	reread := func() (resource, error) {
		found, _, err := acl.RoleRead(c.ID, reading(ctx, ""))
		if err != nil || found == nil {
			return nil, s.unlessAbsent(ctx, "reading", err)
		}
		return roleOf(found), nil
	}
	return s.writeMarked(ctx, c, reread, func() error {
		if c.Action == Delete {
			_, err := acl.RoleDelete(c.ID, writing(ctx))
			return failed("deleting", err)
		}
		want, write := as[*role](c.want), acl.RoleCreate
		if c.Action == Update {
			write = acl.RoleUpdate
		}
		written, _, err := write(&api.ACLRole{
			ID: c.ID, Name: want.name, Description: want.description,
			Policies: want.policies, ServiceIdentities: want.services, NodeIdentities: want.nodes,
		}, writing(ctx))
		if err == nil {
			c.ID = written.ID
		}
		return failed("writing", err)
	})
}
