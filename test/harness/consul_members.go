package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/hashicorp/consul/api"
)

// Member returns the first server's view of a node, if it is alive.
func (c *Consul) Member(name string) (*api.AgentMember, error) {
	const alive = 1
	members, err := c.Client.Agent().Members(false)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if member.Name == name && member.Status == alive {
			return member, nil
		}
	}
	return nil, fmt.Errorf("%s is not alive among %d members", name, len(members))
}

// AwaitAgent waits until an agent really works. A member is alive as soon as it
// joins, so the agent must also answer at the address that it advertises, and
// have synced its node to the catalog, which takes RPC and a token that may.
func (c *Consul) AwaitAgent(ctx context.Context, agent *Process, name string) (member *api.AgentMember, err error) {
	err = agent.Await(ctx, "agent "+name, func(ctx context.Context) (err error) {
		if member, err = c.Member(name); err != nil {
			return err
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(member.Addr, strconv.Itoa(int(member.Port))))
		if err != nil {
			return fmt.Errorf("reaching its advertised address: %w", err)
		}
		_ = conn.Close()
		entry, _, err := c.Client.Catalog().Node(name, new(api.QueryOptions).WithContext(ctx))
		if err != nil {
			return err
		}
		// The leader registers every member, but only the agent sends tagged addresses.
		if entry == nil || len(entry.Node.TaggedAddresses) == 0 {
			return errors.New("it has not synced its node")
		}
		return nil
	})
	return member, err
}
