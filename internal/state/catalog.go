package state

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

const (
	// nodeOwnerMeta marks a node that legate made, with the owner's name.
	nodeOwnerMeta = "legate-state-v1-owner"
	// esmMeta hands a node's checks to consul-esm.
	esmMeta = "external-node"
	// agentCheck is on every node that has an agent.
	agentCheck = "serfHealth"
)

// node is a node of the catalog, with all that is on it.
type node struct {
	// Node is nil if there is none, or if it is hidden.
	*api.Node
	services []*api.AgentService
	checks   api.HealthChecks
	filtered bool
}

func (s *session) readNode(ctx context.Context, name string) (*node, error) {
	list, meta, err := s.Client.Catalog().NodeServiceList(name, reading(ctx, ""))
	if err != nil {
		return nil, failed("reading the node "+name, err)
	}
	n := &node{filtered: meta.ResultsFilteredByACLs}
	if list == nil || list.Node == nil {
		return n, nil
	}
	// For a name that no node has, such as db, Consul answers with the node whose ID starts so.
	if !strings.EqualFold(list.Node.Node, name) {
		return new(node), nil
	}
	n.Node, n.services = list.Node, list.Services
	if n.checks, meta, err = s.Client.Health().Node(name, reading(ctx, "")); err != nil {
		return nil, failed("reading the checks of the node "+name, err)
	}
	n.filtered = n.filtered || meta.ResultsFilteredByACLs
	return n, nil
}

func (n *node) service(id string) *service {
	i := slices.IndexFunc(n.services, func(s *api.AgentService) bool { return strings.EqualFold(s.ID, id) })
	if i < 0 {
		return nil
	}
	found := &service{node: n.Node.Node, AgentService: n.services[i]}
	for _, check := range n.checks {
		if strings.EqualFold(check.ServiceID, id) {
			found.checks = append(found.checks, check)
		}
	}
	return found
}

func (n *node) leftToESM() bool { return n.Node != nil && n.Meta[esmMeta] == "true" }

// holdsOnly reports whether the owner made the node, and nobody has put anything but this service on it.
func (n *node) holdsOnly(owner, serviceID string) bool {
	return n.Node != nil && !n.filtered && maps.Equal(n.Meta, map[string]string{nodeOwnerMeta: owner}) &&
		!slices.ContainsFunc(n.services, func(s *api.AgentService) bool { return !strings.EqualFold(s.ID, serviceID) }) &&
		!slices.ContainsFunc(n.checks, func(c *api.HealthCheck) bool { return !strings.EqualFold(c.ServiceID, serviceID) })
}

func (r ref) nodeAndService() (nodeName, id string) {
	nodeName, id, _ = strings.Cut(r.id, "/")
	return nodeName, id
}

// readNodes reads each node of these services once.
func (s *session) readNodes(ctx context.Context, services []ref) error {
	s.nodes = map[string]*node{}
	for _, at := range services {
		name, _ := at.nodeAndService()
		s.nodes[name] = new(node)
	}
	return inParallel(ctx, slices.Collect(maps.Keys(s.nodes)), func(ctx context.Context, name string) error {
		n, err := s.readNode(ctx, name)
		if err == nil {
			*s.nodes[name] = *n
		}
		return err
	})
}

func (s *session) readServices(ctx context.Context, changes []*Change) error {
	var refs []ref
	for _, c := range changes {
		refs = append(refs, c.ref)
	}
	if err := s.readNodes(ctx, refs); err != nil {
		return err
	}
	for _, c := range changes {
		name, id := c.ref.nodeAndService()
		n := s.nodes[name]
		c.ID = c.ref.id
		if have := n.service(id); have != nil {
			c.have = have
		} else if n.filtered {
			c.Err = hidden(fmt.Sprintf("read on the node %q and on every service there", name))
		}
		if want := as[*service](c.want); want != nil && c.Err == nil {
			c.Err = n.admit(want)
		}
	}
	return nil
}

func (n *node) admit(want *service) error {
	if findCheck(n.checks, agentCheck) != nil {
		return fmt.Errorf("the node %q has a Consul agent, which would remove a service that it does not know. "+
			"Leave spec.node out, or name a node without an agent", want.node)
	}
	for _, check := range want.checks {
		if found := findCheck(n.checks, check.CheckID); found != nil && !strings.EqualFold(found.ServiceID, want.ID) {
			return fmt.Errorf("the node %q has a check %q that is not this service's: rename the declared one", want.node, check.CheckID)
		}
	}
	return nil
}

// writeService changes the node, the service, its checks and its mark in one transaction.
func (s *session) writeService(ctx context.Context, c *Change) error {
	// An earlier change may have made the node, or emptied it.
	name, id := c.ref.nodeAndService()
	n, err := s.readNode(ctx, name)
	if err != nil {
		return err
	}
	have, want := n.service(id), as[*service](c.want)
	if (have == nil) != (c.have == nil) || have != nil && have.fields().digest(c.ref.markName()) != c.haveDigest {
		return ErrStale
	}

	var ops api.TxnOps
	nodeOp := func(verb api.NodeOp, node api.Node) {
		ops = append(ops, &api.TxnOp{Node: &api.NodeTxnOp{Verb: verb, Node: node}})
	}
	switch alone := n.holdsOnly(s.Owner, id); {
	case want == nil:
		ops = append(ops, &api.TxnOp{Service: &api.ServiceTxnOp{Verb: api.ServiceDeleteCAS, Node: have.node, Service: *have.AgentService}})
		if alone {
			nodeOp(api.NodeDeleteCAS, *n.Node)
		}
		return s.commit(ctx, "", ops, c.edit())
	case n.Node == nil:
		nodeOp(api.NodeCAS, api.Node{Node: want.node, Address: want.Address, Meta: map[string]string{nodeOwnerMeta: s.Owner}})
	case alone && n.Address != want.Address:
		moved := *n.Node
		moved.Address = want.Address
		nodeOp(api.NodeCAS, moved)
	}
	return s.commit(ctx, "", append(ops, serviceOps(have, want)...), c.edit())
}

func serviceOps(have, want *service) api.TxnOps {
	if have == nil {
		have = &service{AgentService: new(api.AgentService)}
	}
	registration := *want.AgentService
	registration.ModifyIndex = have.ModifyIndex
	ops := api.TxnOps{{Service: &api.ServiceTxnOp{Verb: api.ServiceCAS, Node: want.node, Service: registration}}}
	for _, declared := range want.checks {
		check := *declared
		if old := findCheck(have.checks, check.CheckID); old != nil {
			check.Status, check.Output, check.ModifyIndex = old.Status, old.Output, old.ModifyIndex
		}
		ops = append(ops, &api.TxnOp{Check: &api.CheckTxnOp{Verb: api.CheckCAS, Check: check}})
	}
	for _, old := range have.checks {
		if findCheck(want.checks, old.CheckID) == nil {
			ops = append(ops, &api.TxnOp{Check: &api.CheckTxnOp{Verb: api.CheckDeleteCAS, Check: *old}})
		}
	}
	return ops
}
