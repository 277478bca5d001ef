package authmethod

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// subject is a method, with what Consul and the cluster now say of it.
type subject struct {
	method
	// stored is nil if Consul does not have the method.
	stored *api.ACLAuthMethod
	facts  facts
}

// primary returns the method that new pods log in to, spelt as Consul has it.
func (p *pass) primary(found *survey) method {
	name := p.Values.MethodName()
	if i := slices.IndexFunc(found.methods, func(m method) bool { return strings.EqualFold(m.name, name) }); i >= 0 {
		return found.methods[i]
	}
	return method{name, p.Values.AuthMethod.Type}
}

// earlier returns our other methods, left by a change of type or name. Pods
// that were injected before the change still log in to them.
func (p *pass) earlier(found *survey) []method {
	primary := p.primary(found)
	return slices.DeleteFunc(slices.Clone(found.methods), func(m method) bool { return m == primary })
}

func (p *pass) examine(ctx context.Context, m method) (*subject, error) {
	stored, _, err := p.client.ACL().AuthMethodRead(m.name, reading(ctx))
	if err != nil {
		return nil, failed("reading the auth method "+m.name, err)
	}
	known, err := p.readFacts(ctx, m)
	return &subject{method: m, stored: stored, facts: known}, err
}

// register proves and writes the primary method. Nothing of Consul's changes
// unless every name is free and the proof has passed.
func (p *pass) register(ctx context.Context, found *survey, wanted *goal, s *subject) error {
	gossip, err := p.planGossipKey(ctx)
	if err != nil {
		return err
	}
	write, err := p.planMethod(ctx, s, false)
	if err != nil {
		return err
	}
	// Creating a method overwrites, but creating a policy does not: of two
	// clusters that start at once under one name, only one gets past this.
	var claim []change
	if client := wanted.roles[0]; found.policies[client.policy] == nil && !p.DryRun {
		if claim, err = p.planPolicy(ctx, found, client); err != nil {
			return err
		}
	}
	record, err := p.planOriginals(ctx, found, s)
	if err != nil {
		return err
	}
	// The key goes first, as the one write that needs more than the proof did.
	return p.apply(ctx, slices.Concat(gossip, record, claim, write)...)
}

// renew keeps a method working at the address that it has.
func (p *pass) renew(ctx context.Context, s *subject) error {
	if s.stored == nil {
		return nil
	}
	write, err := p.planMethod(ctx, s, true)
	if err != nil {
		return err
	}
	return p.apply(ctx, write...)
}

func (p *pass) noteEarlierFailed(m method, err error) {
	p.notify(reasonEarlierMethod, "the earlier auth method %[1]s could not be renewed. Its tokens still work, but new logins to it may not. "+
		"Once no pod uses it, run: consul acl auth-method delete -name %[1]s\n%v", m.name, err)
}

// planMethod proves a config, and returns the write that stores it, if one is needed.
func (p *pass) planMethod(ctx context.Context, s *subject, asItIs bool) ([]change, error) {
	candidates, probe, err := p.candidates(ctx, s.method, s.facts, storedConfig(s.stored), asItIs)
	if err != nil {
		return nil, err
	}
	chosen, proved, err := p.choose(ctx, s.method, candidates, probe)
	if err != nil {
		return nil, err
	}
	want := &api.ACLAuthMethod{Name: s.name, Type: s.kind, Description: p.describe("Kept by server-acl-init", "")}
	convert(proved, &want.Config)
	action := verbCreate
	if have := s.stored; have != nil {
		if sameMethod(have, want) {
			return nil, nil
		}
		action = verbUpdate
	}
	outcome := "proved by a login"
	if p.DryRun {
		outcome = "the first candidate, not proved"
	}
	text := fmt.Sprintf("%s auth method %s: %s (from %s), %s", action, s.name, chosen.name, chosen.source, outcome)
	return []change{{text, func(w *api.WriteOptions) error {
		// To Consul, creating and updating a method are one operation.
		written, _, err := p.client.ACL().AuthMethodCreate(want, w)
		if err == nil {
			s.stored = written
			p.remember(methodID(written.Name, written.CreateIndex))
		}
		return err
	}}}, nil
}

func sameMethod(have, want *api.ACLAuthMethod) bool {
	// Nothing renews a pod's token, so a MaxTokenTTL would cut off running pods.
	return have.Description == want.Description && have.MaxTokenTTL == 0 && have.TokenLocality != "global" &&
		reflect.DeepEqual(have.Config, want.Config)
}
