package authmethod

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
)

const reasonRotation = "GossipKeyRotationWaits"

// stageStart is when this process first saw a published keyring. A restart only makes the stage longer.
type stageStart struct {
	ring consul.Keyring
	at   time.Time
}

// nextKeyring does the present stage's work on the agents, and returns what
// should be published now. The stage stands in the published value, so any copy
// of server-acl-init can carry on, and a rotation is finished before the next.
func (p *pass) nextKeyring(ctx context.Context, ring consul.Keyring) (consul.Keyring, error) {
	if ring.Stage == consul.Settled {
		return p.beginRotation(ctx, ring)
	}
	if p.DryRun {
		return ring, nil
	}
	if seen := p.memory.stage.Load(); seen == nil || seen.ring != ring {
		p.memory.stage.Store(&stageStart{ring, time.Now()})
	}
	// Repeated at every pass, for the agents that have joined since the last.
	next, err := p.workOn(ring, writing(ctx))
	if time.Since(p.memory.stage.Load().at) < p.Values.Global.GossipEncryption.Rotation.Overlap {
		return ring, nil
	}
	if err != nil {
		// Not the pass's failure: the reviewer's token must still be renewed. Consul's text may quote a key.
		p.notify(reasonRotation, "the gossip key's rotation waits, because not every agent took the last step (%s): "+
			"consul keyring -list shows which, and consul force-leave removes a dead one", consul.Diagnose(err).Class)
		return ring, nil
	}
	return next, nil
}

func (p *pass) beginRotation(ctx context.Context, ring consul.Keyring) (consul.Keyring, error) {
	if ring.Primary == p.GossipKey {
		return ring, nil
	}
	// Only a refusal matters here. An agent that is silent is waited for in the next stage.
	if _, err := p.client.Operator().KeyringList(reading(ctx)); err != nil && consul.Diagnose(err).Class == consul.PermissionDenied {
		return ring, errors.New(`the gossip key has changed, and the operator's token may not rotate it: give it keyring = "write"`)
	}
	if p.ReviewerTTL == 0 {
		p.notify(reasonRotation, "the gossip key has changed, and only server-acl-init -watch carries a rotation through")
	}
	return consul.Keyring{Primary: ring.Primary, Stage: consul.Installing, Other: p.GossipKey}, nil
}

// workOn returns the stage that follows, which is safe once it returns no error.
func (p *pass) workOn(ring consul.Keyring, w *api.WriteOptions) (consul.Keyring, error) {
	operator := p.client.Operator()
	switch ring.Stage {
	case consul.Installing:
		return consul.Keyring{Primary: ring.Other, Stage: consul.Switched, Other: ring.Primary}, operator.KeyringInstall(ring.Other, w)
	case consul.Switched:
		// An agent that lacks the key fails the next call too, which then says so.
		_ = operator.KeyringInstall(ring.Primary, w)
		return consul.Keyring{Primary: ring.Primary, Stage: consul.Retiring, Other: ring.Other}, operator.KeyringUse(ring.Primary, w)
	default:
		// Likewise for one that still encrypts with the old key.
		_ = operator.KeyringUse(ring.Primary, w)
		return consul.Keyring{Primary: ring.Primary}, operator.KeyringRemove(ring.Other, w)
	}
}

var stageNames = map[consul.Stage]string{
	consul.Installing: " (rotating: installing the new key)",
	consul.Switched:   " (rotating: switching to the new key)",
	consul.Retiring:   " (rotating: removing the old key)",
}
