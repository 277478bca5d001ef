package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

type token struct {
	accessor, description string
	roles                 []*api.ACLLink
	grants
	local, expires bool

	// secret is no field: it is in no digest, and in no plan.
	secret string
	// replace says that the token must be deleted and made again.
	replace bool
}

func (t *token) ref() ref { return ref{kind: kindToken, id: t.accessor} }

func (t *token) fields() (f fields) {
	f.text("description", t.description)
	f.set("roles", linkNames(t.roles))
	t.addTo(&f)
	f.flag("local", t.local)
	f.flag("expires", t.expires)
	return f
}

// ownedBy returns a copy with its accessor, which can never be derived another way.
func (t *token) ownedBy(owner, source string) *token {
	owned := *t
	owned.accessor = cmp.Or(t.accessor, uuid.NewSHA1(uuid.NameSpaceURL, []byte("legate.consul/v1/"+owner+"/"+source)).String())
	return &owned
}

var uuidPattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// isUsableID leaves out the IDs that Consul keeps for itself, such as the anonymous token's.
func isUsableID(id string) bool {
	return uuidPattern.MatchString(id) && !strings.HasPrefix(id, "00000000-0000-0000-0000-0000000000")
}

func (d *Document) compileToken(spec *v1alpha1.ACLTokenSpec) *token {
	if spec.AccessorID != "" && !isUsableID(spec.AccessorID) {
		d.fault("spec.accessorID", "must be a UUID, and not one of Consul's own")
	}
	d.checkDescription(spec.Description)
	d.checkLocation("spec.secretFrom", spec.SecretFrom)
	d.checkLocation("spec.deliverTo", spec.DeliverTo)
	if spec.Local && slices.ContainsFunc(spec.ServiceIdentities, func(s v1alpha1.ServiceIdentity) bool { return len(s.Datacenters) > 0 }) {
		d.fault("spec.serviceIdentities", "lists datacenters, which a local token cannot")
	}
	return &token{
		accessor: strings.ToLower(spec.AccessorID), description: spec.Description, local: spec.Local,
		roles: d.links("spec.roles", spec.Roles), grants: d.compileGrants(&spec.Grants),
	}
}

func (d *Document) checkLocation(path string, at v1alpha1.SecretLocation) {
	if at.SecretName != "" && len(validation.IsDNS1123Subdomain(at.SecretName)) > 0 {
		d.fault(path+".secretName", "is %q: use lower-case letters, digits, dashes and dots", at.SecretName)
	}
	if at.SecretKey != "" && len(validation.IsConfigMapKey(at.SecretKey)) > 0 {
		d.fault(path+".secretKey", "is %q: use letters, digits, dashes, dots and underscores", at.SecretKey)
	}
}

// hiddenSecret is what Consul shows a token without acl:write.
const hiddenSecret = "<hidden>"

func (s *session) readTokens(ctx context.Context, changes []*Change) error {
	if _, err := s.roleNames(ctx); err != nil {
		return err
	}
	self, _, err := s.Client.ACL().TokenReadSelf(reading(ctx, ""))
	if err != nil {
		return failed("reading the token in use", err)
	}
	targets := map[string]string{}
	for _, c := range changes {
		if c.ID = c.ref.id; c.ID == self.AccessorID {
			c.invalid(errors.New("it is the token that legate is using, which must not lose its rights halfway: use another"))
		} else if c.want != nil {
			c.Err = s.resolveToken(c, targets)
		}
	}
	return inParallel(ctx, changes, func(ctx context.Context, c *Change) error {
		if c.Err == nil {
			c.have, c.Err = s.readToken(ctx, c.ref.id)
		}
		if c.Err == nil && c.want != nil {
			c.Err = s.planSecret(ctx, c)
		}
		if halts(c.Err) {
			return c.Err
		}
		return nil
	})
}

// resolveToken takes the places that earlier tokens are delivered to.
func (s *session) resolveToken(c *Change, targets map[string]string) (err error) {
	if target := s.Secrets.Target(c.Document); target != "" {
		if first := targets[target]; first != "" {
			return fmt.Errorf("spec.deliverTo is %s, where %s is delivered: choose another", target, first)
		}
		targets[target] = c.Source
	}
	want := as[*token](c.want)
	if want.policies, err = s.resolveLinks(kindPolicy, s.acl.policies, want.policies); err != nil {
		return err
	}
	want.roles, err = s.resolveLinks(kindRole, s.acl.roles, want.roles)
	return err
}

func (s *session) readToken(ctx context.Context, accessor string) (resource, error) {
	t, _, err := s.Client.ACL().TokenRead(accessor, reading(ctx, ""))
	if err != nil || t == nil {
		return nil, s.unlessAbsent(ctx, "reading the token "+accessor, err)
	}
	if t.AuthMethod != "" {
		return nil, fmt.Errorf("the token %s came from a login to %s, and cannot be declared", accessor, t.AuthMethod)
	}
	if isLegates(t.Description) {
		return nil, fmt.Errorf("the token %s is server-acl-init's own, and cannot be declared", accessor)
	}
	return &token{
		accessor: t.AccessorID, description: t.Description, roles: t.Roles, local: t.Local, expires: t.ExpirationTime != nil,
		grants: grants{t.Policies, t.ServiceIdentities, t.NodeIdentities, t.TemplatedPolicies}, secret: t.SecretID,
	}, nil
}

// planSecret adds the differences that fields do not hold: the secret, and its delivery.
func (s *session) planSecret(ctx context.Context, c *Change) (err error) {
	want, have := as[*token](c.want), as[*token](c.have)
	if want.secret, err = s.Secrets.Given(ctx, c.Document); err != nil {
		return fmt.Errorf("spec.secretFrom: %w", err)
	}
	if want.secret != "" && (!isUsableID(want.secret) || strings.EqualFold(want.secret, want.accessor)) {
		return errors.New("spec.secretFrom: the secret must be a UUID, and not the accessor; uuidgen makes one")
	}
	target := s.Secrets.Target(c.Document)
	delivered := ""
	if target != "" {
		if delivered, err = s.Secrets.Delivered(ctx, c.Document); err != nil {
			return fmt.Errorf("spec.deliverTo: %w", err)
		}
	}
	if err := s.checkSecretsAreFree(ctx, c, delivered); err != nil {
		return err
	}

	if have != nil {
		want.replace = have.local != want.local || have.expires
		switch {
		case have.secret == hiddenSecret:
			c.notes = append(c.notes, `its secret was not compared: that takes acl = "write"`)
			return nil
		case want.secret != "" && want.secret != have.secret:
			want.replace = true
			c.differences = append(c.differences, difference{name: "secret", old: new(""), new: new(""), secret: true})
		default:
			want.secret = have.secret
		}
	}
	if want.replace {
		c.notes = append(c.notes, "Consul cannot change this in place: the token is deleted and made again")
	}
	if target != "" && (want.secret == "" || delivered != want.secret) {
		c.differences = append(c.differences, difference{name: "deliverTo", new: &target})
	} else if target == "" && want.secret == "" {
		c.notes = append(c.notes, "its secret goes nowhere: set spec.deliverTo.file, or run consul acl token read -id "+want.accessor)
	}
	return nil
}

func (s *session) writeToken(ctx context.Context, c *Change) error {
	want := as[*token](c.want)
	fields := c.Fields()
	if c.Action == Update && slices.Equal(fields, []string{"deliverTo"}) {
		if err := s.commit(ctx, "", nil, c.edit()); err != nil {
			return err
		}
		return s.Secrets.Deliver(ctx, c.Document, want.secret)
	}
	reread := func() (resource, error) { return s.readToken(ctx, c.ref.id) }
	err := s.writeMarked(ctx, c, reread, func() error {
		acl := s.Client.ACL()
		if c.Action == Delete || want.replace {
			if _, err := acl.TokenDelete(c.ref.id, writing(ctx)); err != nil || c.Action == Delete {
				return failed("deleting", err)
			}
		}
		write := acl.TokenCreate
		if c.Action == Update && !want.replace {
			write = acl.TokenUpdate
		}
		written, _, err := write(&api.ACLToken{
			AccessorID: want.accessor, SecretID: want.secret, Description: want.description, Local: want.local,
			Policies: want.policies, Roles: want.roles, ServiceIdentities: want.services, NodeIdentities: want.nodes,
		}, writing(ctx))
		if err != nil {
			return failed("writing", withoutSecret(err, want.secret))
		}
		want.secret = written.SecretID
		return nil
	})
	if err != nil || !slices.Contains(fields, "deliverTo") {
		return err
	}
	return s.Secrets.Deliver(ctx, c.Document, want.secret)
}

// withoutSecret is for Consul's errors, some of which quote the request.
func withoutSecret(err error, secret string) error {
	var reply api.StatusError
	if secret == "" || !errors.As(err, &reply) {
		return err
	}
	reply.Body = strings.ReplaceAll(reply.Body, secret, hiddenSecret)
	return reply
}
