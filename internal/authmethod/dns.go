package authmethod

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// A DNS query carries no token, so the node agents answer with one that only
// reads. It cannot come from their login, whose grant is the same each time, so
// they all share one, and fetch it from the KV store.

func dnsRoleName(cluster contract.Cluster) string { return string(cluster) + "_dns" }

func (o owner) dnsRole() role {
	name := dnsRoleName(o.cluster)
	return role{name: name, description: o.describe("DNS answers", ""), policy: name, rules: aclRule("node_prefix", "", "read") + readServices}
}

// dnsAccessor is fixed, so that two copies of server-acl-init make one token.
func (o owner) dnsAccessor() string { return o.cluster.NodeID("dns token of " + o.uid) }

func (p *pass) readDNSToken(ctx context.Context) (*api.ACLToken, *api.KVPair, error) {
	published, _, err := p.client.KV().Get(p.cluster.DNSTokenPath(), reading(ctx))
	if err != nil {
		return nil, nil, failed("reading the DNS token at "+p.cluster.DNSTokenPath(), err)
	}
	// The operator's token has just listed the roles, so "not found" is not about it.
	token, _, err := p.client.ACL().TokenRead(p.dnsAccessor(), reading(ctx))
	if err != nil && consul.Diagnose(err).Class != consul.TokenNotFound {
		return nil, nil, failed("reading the DNS token", err)
	}
	return token, published, nil
}

// planDNSToken comes after the role's changes.
func (p *pass) planDNSToken(ctx context.Context) ([]change, error) {
	have, published, err := p.readDNSToken(ctx)
	if err != nil {
		return nil, err
	}
	name, ours := dnsRoleName(p.cluster), published != nil && published.Flags == p.kvMark()
	want := &api.ACLToken{
		AccessorID: p.dnsAccessor(), Description: p.describe("DNS answers of the node agents", ""),
		Roles: []*api.ACLTokenRoleLink{{Name: name}}, Local: true,
	}
	var changes []change
	switch {
	case have == nil:
		changes = append(changes, change{"create the DNS token", func(w *api.WriteOptions) (err error) {
			// Running agents hold the published secret. Consul refuses one that is malformed or in use.
			if ours {
				restored := *want
				restored.SecretID = string(published.Value)
				if have, _, err = p.client.ACL().TokenCreate(&restored, w); err == nil || !isRefusedSecret(err) {
					return err
				}
			}
			have, _, err = p.client.ACL().TokenCreate(want, w)
			return err
		}})
	case have.Description != want.Description || len(have.Policies)+len(have.ServiceIdentities)+len(have.NodeIdentities)+len(have.TemplatedPolicies) > 0 ||
		!slices.EqualFunc(have.Roles, want.Roles, func(a, b *api.ACLTokenRoleLink) bool { return a.Name == b.Name }):
		changes = append(changes, change{"update the DNS token", func(w *api.WriteOptions) error {
			return last(p.client.ACL().TokenUpdate(want, w))
		}})
	}
	if have == nil || !ours || string(published.Value) != have.SecretID {
		changes = append(changes, change{"publish the DNS token at " + p.cluster.DNSTokenPath(), func(w *api.WriteOptions) error {
			return second(p.client.KV().Put(&api.KVPair{Key: p.cluster.DNSTokenPath(), Value: []byte(have.SecretID), Flags: p.kvMark()}, w))
		}})
	}
	return changes, nil
}

func isRefusedSecret(err error) bool { return strings.Contains(err.Error(), "Invalid Token: SecretID") }

// planDNSTokenRemoval asks nothing of a Consul where DNS was never on, so the
// operator's token needs no right to its path.
func (p *pass) planDNSTokenRemoval(ctx context.Context, found *survey) ([]change, error) {
	if role := found.roles[dnsRoleName(p.cluster)]; role == nil || !found.ours[role.ID] {
		return nil, nil
	}
	token, published, err := p.readDNSToken(ctx)
	if err != nil {
		return nil, err
	}
	var changes []change
	if published != nil && published.Flags == p.kvMark() {
		changes = append(changes, change{"delete the DNS token at " + published.Key, func(w *api.WriteOptions) error {
			return second(p.client.KV().Delete(published.Key, w))
		}})
	}
	if token != nil {
		changes = append(changes, change{"delete the DNS token", func(w *api.WriteOptions) error {
			return second(p.client.ACL().TokenDelete(token.AccessorID, w))
		}})
	}
	return changes, nil
}

// retireDNSToken runs before the roles are planned, so that its role is found unheld.
func (p *pass) retireDNSToken(ctx context.Context, found *survey) error {
	if p.Values.DNSEnabled() {
		return nil
	}
	changes, err := p.planDNSTokenRemoval(ctx, found)
	if err != nil {
		return err
	}
	return p.apply(ctx, changes...)
}

// syncDNSToken runs after the grants, so that its failure costs no namespace its own.
func (p *pass) syncDNSToken(ctx context.Context) error {
	if !p.Values.DNSEnabled() {
		return nil
	}
	changes, err := p.planDNSToken(ctx)
	if err != nil {
		return err
	}
	return p.apply(ctx, changes...)
}
