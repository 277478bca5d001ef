package doctor

import (
	"context"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// gossipKeys holds the key in the settings, and the one in Consul's KV store if
// agents fetch it there. Each is empty if there is none, or with a finding that says why.
type gossipKeys struct {
	configured, published       string
	configuredGap, publishedGap finding
}

func (e *exam) readGossipKeys(ctx context.Context) (keys gossipKeys) {
	source := &e.values.Global.GossipEncryption
	if !source.IsSet() {
		return keys
	}
	var err error
	if keys.configured, err = e.credential(ctx, "global.gossipEncryption", &source.Secret, e.values.GossipKey); err != nil {
		keys.configuredGap = unreadable(err)
	}
	if source.Delivery != config.GossipKeyByKV {
		return keys
	}
	path := e.values.Cluster().GossipKeyPath()
	switch entry, _, err := e.client.KV().Get(path, reading(ctx)); {
	case err != nil:
		keys.publishedGap = unchecked("agents use the key at %s in Consul, which could not be read: %v", path, err)
	case entry == nil:
		keys.publishedGap = gossipKeyMissing.because("there is nothing at %s", path)
	default:
		ring, err := consul.ParseKeyring(string(entry.Value))
		if keys.published = ring.Primary; source.Rotation.Enabled && err == nil {
			keys.configured = ring.Primary // server-acl-init installs a changed key before any agent uses it.
		}
		if err != nil {
			keys.publishedGap = gossipKeyMissing.because("%s %v", path, err)
		} else if e.Values != nil || !e.expectsToken(ctx) {
			// Only server-acl-init needs the Secret then, and it runs elsewhere.
			keys.configuredGap = finding{}
		}
	}
	return keys
}

func (e *exam) checkGossipKey(ctx context.Context) finding {
	keys := &e.keys
	gaps := worst(keys.configuredGap, keys.publishedGap)
	if keys.configured+keys.published == "" && gaps.status != "" {
		return gaps
	}
	var findings []finding
	for _, result := range e.gossip {
		if result.tcp != nil {
			continue
		}
		// server-acl-init's next run would replace a good key by this one.
		if result.key == nil && keys.configured != "" && keys.published != "" && keys.configured != keys.published {
			if err := probeGossip(ctx, result.address, keys.configured, e.Timeout).key; err != nil {
				return wrongGossipKey.because("%s takes the key that is published, but not the one in the settings: %v", result.label, err)
			}
		}
		switch {
		case result.key != nil:
			findings = append(findings, wrongGossipKey.because("%s: %v", result.label, result.key))
		case e.values.Global.GossipEncryption.IsSet():
			findings = append(findings, ok("the servers accept it"))
		default:
			findings = append(findings, unused("gossip is not encrypted"))
		}
	}
	if len(findings) == 0 {
		findings = append(findings, unchecked("it needs gossip by TCP"))
	}
	return worst(append(findings, gaps)...)
}
