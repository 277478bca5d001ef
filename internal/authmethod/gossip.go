package authmethod

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// kvMark is the mark of a KV entry, which has flags but no description. It has
// 48 bits, so that a tool that reads JSON numbers as floats keeps it intact.
func (o owner) kvMark() uint64 {
	sum := sha256.Sum256([]byte(markVersion + " " + string(o.cluster) + " " + o.uid))
	return binary.BigEndian.Uint64(sum[:]) >> 16
}

// planGossipKey publishes the key. Values that name no key leave a published
// one alone, since agents that are starting still need it.
func (p *pass) planGossipKey(ctx context.Context) ([]change, error) {
	if p.Values.Global.GossipEncryption.Delivery == config.GossipKeyBySecret {
		return p.planGossipKeyRemoval(ctx)
	}
	if p.GossipKey == "" {
		return nil, nil
	}
	path := p.cluster.GossipKeyPath()
	have, _, err := p.client.KV().Get(path, reading(ctx))
	if err != nil {
		return nil, failed("reading the gossip key at "+path, err)
	}
	ring := consul.Keyring{Primary: p.GossipKey}
	if have != nil && have.Flags == p.kvMark() && p.Values.Global.GossipEncryption.Rotation.Enabled {
		if published, damaged := consul.ParseKeyring(string(have.Value)); damaged == nil {
			if ring, err = p.nextKeyring(ctx, published); err != nil {
				return nil, err
			}
		}
	}
	want := &api.KVPair{Key: path, Value: []byte(ring.String()), Flags: p.kvMark()}
	if have != nil {
		same, another := string(have.Value) == ring.String(), have.Flags != 0 && have.Flags != want.Flags
		if another && !same {
			return nil, fmt.Errorf("another cluster with the same global.name published a different gossip key at %s: "+
				"rename this one, by setting global.name", path)
		}
		if same && have.Flags != 0 {
			return nil, nil
		}
		want.ModifyIndex = have.ModifyIndex
	}
	return []change{{"publish the gossip key at " + path + stageNames[ring.Stage], func(w *api.WriteOptions) error {
		written, _, err := p.client.KV().CAS(want, w)
		if err == nil && !written {
			return api.StatusError{Code: 409, Body: "it was written by someone else meanwhile"}
		}
		return err
	}}}, nil
}

func (p *pass) planGossipKeyRemoval(ctx context.Context) ([]change, error) {
	path := p.cluster.GossipKeyPath()
	have, _, err := p.client.KV().Get(path, reading(ctx))
	if err != nil {
		// A token that was never meant to publish the key needs no right to its path.
		if consul.Diagnose(err).Class == consul.PermissionDenied && p.GossipKey == "" {
			return nil, nil
		}
		return nil, failed("reading the gossip key at "+path, err)
	}
	if have == nil || have.Flags != p.kvMark() {
		return nil, nil
	}
	return []change{{"delete the gossip key at " + path, func(w *api.WriteOptions) error {
		return second(p.client.KV().Delete(path, w))
	}}}, nil
}

func (p *pass) syncGossipKey(ctx context.Context) error {
	changes, err := p.planGossipKey(ctx)
	if err != nil {
		return err
	}
	return p.apply(ctx, changes...)
}
