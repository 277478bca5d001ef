package state

import (
	"context"

	"github.com/hashicorp/consul/api"
)

// OwnedChecks returns the HTTP and TCP checks of an owner's external services,
// as the catalog has them, but for those on nodes that are left to consul-esm.
// It also names the services that the token may not be allowed to see.
func OwnedChecks(ctx context.Context, client *api.Client, owner string) (checks api.HealthChecks, unseen []string, err error) {
	s := &session{Options: Options{Client: client}}
	l, err := s.readLedger(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	var services []ref
	for i := range l {
		for name, found := range l[i].marks {
			if at := parseMarkName(name, ""); at.kind == kindService && found.Owner == owner {
				services = append(services, at)
			}
		}
	}
	if err := s.readNodes(ctx, services); err != nil {
		return nil, nil, err
	}
	for _, at := range services {
		name, id := at.nodeAndService()
		n := s.nodes[name]
		found := n.service(id)
		if found == nil && n.filtered {
			unseen = append(unseen, at.id)
		}
		if found == nil || n.leftToESM() {
			continue
		}
		for _, check := range found.checks {
			if check.Definition.HTTP != "" || check.Definition.TCP != "" {
				checks = append(checks, check)
			}
		}
	}
	return checks, unseen, nil
}

// Checks counts a change's declared checks, and reports whether they are left to consul-esm.
func (p *Plan) Checks(c *Change) (count int, esm bool) {
	want := as[*service](c.want)
	if want == nil {
		return 0, false
	}
	name, _ := c.ref.nodeAndService()
	n := p.session.nodes[name]
	return len(want.checks), n != nil && n.leftToESM()
}
