package doctor

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/hashicorp/memberlist"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// gossipResult is the probe of one address. Agents first reach those that they
// are told to join, and from then on those that the servers advertise.
type gossipResult struct {
	address, label string
	gossipProbe
	// keyProblem is set if the probe had to go without the agents' key.
	keyProblem finding
}

const outsiderReason = "this machine cannot reach the servers there, though agents in the cluster can: run legate doctor in a pod"

func (e *exam) checkGossipTCP(ctx context.Context) finding {
	targets, incomplete := e.gossipTargets(ctx)
	key, keyProblem := e.gossipKey(ctx)
	e.gossip = each(targets, func(target gossipResult) gossipResult {
		target.gossipProbe, target.keyProblem = probeGossip(ctx, target.address, key, e.Timeout), keyProblem
		return target
	})
	if !e.InCluster && !slices.ContainsFunc(e.gossip, func(r gossipResult) bool { return r.tcp == nil }) && e.hasLiveAgent(ctx) {
		e.outsider = true
		return unchecked(outsiderReason)
	}
	findings := []finding{incomplete}
	for _, result := range e.gossip {
		if result.tcp != nil {
			findings = append(findings, gossipTCPBlocked.because("%s: %v", result.label, result.tcp))
		} else {
			findings = append(findings, ok("%s", result.label))
		}
	}
	return worst(findings...)
}

func (e *exam) gossipTargets(ctx context.Context) (targets []gossipResult, incomplete finding) {
	add := func(address, label string) {
		if !slices.ContainsFunc(targets, func(target gossipResult) bool { return target.address == address }) {
			targets = append(targets, gossipResult{address: address, label: label})
		}
	}
	members, err := e.members(ctx)
	if err != nil {
		incomplete = unchecked("only the addresses that agents join were tried: %v", err)
	}
	for _, member := range members {
		if member.Tags["role"] == "consul" && member.Status == memberAlive {
			add(addressOf(member), member.Name+" at "+addressOf(member))
		}
	}
	// consul-k8s's agents do not fall back on externalServers.hosts.
	if e.consulK8s != nil && len(e.values.Client.Join) == 0 {
		return targets, incomplete
	}
	joins, err := e.values.JoinAddresses()
	if err != nil {
		return targets, unchecked("client.join: %v", err)
	}
	for _, join := range joins {
		addresses, err := e.behindService(ctx, join)
		if err != nil {
			incomplete = noServers.because("%v", err)
		}
		for _, address := range addresses {
			add(address, "the join address "+address)
		}
	}
	return targets, incomplete
}

// gossipKey returns the key that agents really get, which is the published one if that is how it is delivered.
func (e *exam) gossipKey(ctx context.Context) ([]byte, finding) {
	source := &e.values.Global.GossipEncryption
	if !source.IsSet() {
		return nil, finding{}
	}
	var key string
	var problem finding
	if path := e.values.Cluster().GossipKeyPath(); source.Delivery == config.GossipKeyByKV {
		published, _, err := e.client.KV().Get(path, reading(ctx))
		switch {
		case err != nil:
			problem = unchecked("agents use the key at %s in Consul, which could not be read: %v", path, err)
		case published == nil:
			return nil, gossipKeyMissing.because("there is nothing at %s", path)
		default:
			if key, err = consul.ParseGossipKey(string(published.Value)); err != nil {
				return nil, gossipKeyMissing.because("%s %v", path, err)
			}
		}
	}
	if key == "" {
		var err error
		if key, err = e.credential(ctx, "global.gossipEncryption", &source.Secret, e.values.GossipKey); err != nil {
			return nil, unreadable(err)
		}
	}
	decoded, _ := base64.StdEncoding.DecodeString(key) // It was parsed.
	return decoded, problem
}

func (e *exam) checkGossipKey(context.Context) finding {
	var findings []finding
	for _, result := range e.gossip {
		switch {
		case result.keyProblem.status != "":
			return result.keyProblem
		case result.key != nil:
			findings = append(findings, wrongGossipKey.because("%s: %v", result.label, result.key))
		case result.tcp == nil && e.values.Global.GossipEncryption.IsSet():
			findings = append(findings, ok("the servers accept it"))
		case result.tcp == nil:
			findings = append(findings, unused("gossip is not encrypted"))
		}
	}
	if len(findings) == 0 {
		return unchecked("it needs gossip by TCP")
	}
	return worst(findings...)
}

// checkGossipUDP counts silence only from a server that took the same key by TCP: one that cannot decrypt a ping is silent too.
func (e *exam) checkGossipUDP(context.Context) finding {
	findings := []finding{unless(len(e.gossip) > 0, unchecked("it needs gossip by TCP"))}
	for _, result := range e.gossip {
		switch {
		case result.tcp != nil || result.key != nil:
			findings = append(findings, unchecked("%s: it needs gossip by TCP and the right key", result.label))
		case errors.As(result.udp, &memberlist.NoPingResponseError{}):
			findings = append(findings, gossipUDPDropped.because("%s answered no ping in %s", result.label, e.Timeout))
		case result.udp != nil:
			findings = append(findings, gossipUDPDropped.because("%s: %v", result.label, result.udp))
		default:
			findings = append(findings, ok("%s", result.label))
		}
	}
	return worst(findings...)
}
