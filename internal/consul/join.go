package consul

import (
	"context"

	"github.com/hashicorp/consul/api"
)

// Join has an agent or a server exchange its members with the one at address.
// Unlike the API client's own, it can be cancelled.
func Join(ctx context.Context, agent *api.Client, address string) error {
	_, err := agent.Raw().Write("/v1/agent/join/"+address, nil, nil, new(api.WriteOptions).WithContext(ctx))
	return err
}
