package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

func (m *migration) enabledByDefault() bool { return isOn(get(m.theirs, "global.enabled"), true) }

// checkServers refuses a release that runs servers, which the last steps would uninstall.
func (m *migration) checkServers() error {
	if isOn(get(m.theirs, "server.enabled"), m.enabledByDefault()) {
		return errors.New("this release runs Consul servers, since neither server.enabled nor global.enabled is false. " +
			"legate replaces only a release whose servers are elsewhere. Give all of its values, from helm get values -o yaml")
	}
	if len(getList(m.ours, "externalServers.hosts")) > 0 {
		return nil
	}
	var hosts []any
	for _, address := range getList(m.ours, "client.join") {
		if host, _, err := consul.SplitAddress(fmt.Sprint(address)); err == nil {
			hosts = append(hosts, host)
		} else {
			hosts = append(hosts, address)
		}
	}
	if len(hosts) == 0 {
		return errors.New("neither externalServers.hosts nor client.join says where the Consul servers are: add one")
	}
	set(m.ours, "externalServers.enabled", true)
	set(m.ours, "externalServers.hosts", hosts)
	if !isOn(get(m.ours, "global.tls.enabled"), false) {
		m.assume("externalServers.httpsPort", contract.HTTPPort, "Consul's port for plain HTTP")
	}
	note(&m.notes.Check, "externalServers.hosts was empty, so it is taken from client.join. It must name servers whose HTTP API the pods can reach.")
	return nil
}

// put sets a key, and says why if that changes it.
func (m *migration) put(key string, value any, why string) {
	if have := get(m.ours, key); have == nil || fmt.Sprint(have) != fmt.Sprint(value) {
		note(&m.notes.Added, "%s: %v (%s).", key, printable(fmt.Sprint(value)), why)
	}
	set(m.ours, key, value)
}

// assume is put for a key that may be set already.
func (m *migration) assume(key string, value any, why string) {
	if getText(m.ours, key) == "" {
		m.put(key, value, why)
	}
}

const asTheirs = "as in consul-k8s"

// appName is the label "app" of consul-k8s's pods.
func (m *migration) appName() string {
	return shorten(cmp.Or(getText(m.theirs, "nameOverride"), "consul"))
}

// fullName starts the names of consul-k8s's objects, in the cluster and in Consul.
func (m *migration) fullName() string {
	return shorten(cmp.Or(getText(m.theirs, "fullnameOverride"), getText(m.theirs, "global.name"), m.Release+"-"+m.appName()))
}

func shorten(name string) string { return strings.TrimSuffix(name[:min(len(name), 63)], "-") }

// makeExplicit writes out each default of consul-k8s's that is not legate's.
func (m *migration) makeExplicit() error {
	name := m.fullName()
	if name == ourRelease {
		return fmt.Errorf("consul-k8s's objects are named %s-*, as legate's would be: the steps cannot tell them apart", name)
	}
	m.put("global.name", name, "what consul-k8s calls this cluster")
	m.assume("global.datacenter", "dc1", asTheirs)

	tls, acls := isOn(get(m.ours, "global.tls.enabled"), false), isOn(get(m.ours, "global.acls.manageSystemACLs"), false)
	m.put("global.tls.enabled", tls, asTheirs)
	m.put("global.acls.manageSystemACLs", acls, asTheirs)
	if tls {
		m.assume("global.tls.caCert.secretName", name+"-ca-cert", asTheirs)
	} else if get(m.ours, "global.tls.enableAutoEncrypt") != nil {
		m.put("global.tls.enableAutoEncrypt", false, "consul-k8s ignores it without TLS")
	}
	if acls {
		m.assume("global.acls.bootstrapToken.secretName", name+"-bootstrap-acl-token", asTheirs)
		m.assume("global.acls.bootstrapToken.secretKey", "token", asTheirs)
		m.put("authMethod.adopt", true, "until the last step: takes over consul-k8s's auth method and role")
	}
	m.makeGossipExplicit(acls)
	m.makeAgentsExplicit()
	return nil
}

func (m *migration) makeGossipExplicit(acls bool) {
	const key = "global.gossipEncryption."
	hasName, hasKey := getText(m.ours, key+"secretName") != "", getText(m.ours, key+"secretKey") != ""
	switch {
	case hasName != hasKey:
		set(m.ours, key+"secretName", "")
		set(m.ours, key+"secretKey", "")
		note(&m.notes.Dropped, "global.gossipEncryption: with only one of secretName and secretKey, consul-k8s does not encrypt gossip.")
	case hasName && !acls:
		m.assume(key+"delivery", "secret", "without logins, the KV store is no place for the key")
	case hasName && getText(m.ours, key+"delivery") != "secret":
		note(&m.notes.Check, "The gossip key will be published in Consul at %s, where a token that reads all keys can read it. "+
			"To avoid that, set %sdelivery: secret.", contract.Cluster(printable(m.fullName())).GossipKeyPath(), key)
	}
}

// makeAgentsExplicit has to guess where the defaults of 0.49 and 1.x differ, and says when it did.
func (m *migration) makeAgentsExplicit() {
	switched := get(m.ours, "client.enabled")
	agents := isOn(switched, m.enabledByDefault())
	if switched == nil && agents {
		// Without a local server, an agent that is not told what to join is of no use.
		agents = len(getList(m.ours, "client.join")) > 0
		note(&m.notes.Check, "client.enabled is unset, which is on in consul-k8s 0.49 and off in 1.x. Going by client.join, it is taken as %t. "+
			"If that is wrong, set it and run this again.", agents)
	}
	m.put("client.enabled", agents, asTheirs)

	asked := get(m.ours, "dns.enabled")
	dns := isOn(asked, m.enabledByDefault())
	switch {
	case dns && !agents:
		m.put("dns.enabled", false, "only node agents answer DNS")
		return
	case !dns && agents && isOn(asked, true):
		note(&m.notes.Check, "dns.enabled is unset, and taken as off, but consul-k8s 1.x may have made the Service %s-dns all the same. "+
			"If your cluster's DNS forwards to it, set dns.enabled: true and run this again.", printable(m.fullName()))
	}
	m.put("dns.enabled", dns, asTheirs)
}
