package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/memberlist"
)

// gossipResult is the probe of one address. Agents first reach those that they
// are told to join, and from then on those that the servers advertise.
type gossipResult struct {
	address, label string
	gossipProbe
}

const outsiderReason = "this machine cannot reach the servers there, though agents in the cluster can: run legate doctor in a pod"

func (e *exam) checkGossipTCP(ctx context.Context) finding {
	targets, incomplete := e.gossipTargets(ctx)
	e.keys = e.readGossipKeys(ctx)
	e.gossip = each(targets, func(target gossipResult) gossipResult {
		target.gossipProbe = probeGossip(ctx, target.address, cmp.Or(e.keys.published, e.keys.configured), e.Timeout)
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
