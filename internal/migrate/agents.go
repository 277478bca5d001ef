package migrate

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/config"
)

// prepareAgents lets both DaemonSets run at once. What it puts in the pods'
// template stays for good, so that the end of the handover restarts no agent.
func (m *migration) prepareAgents() error {
	if security, ok := get(m.ours, "client.containerSecurityContext").(tree); ok {
		if security["tlsInit"] != nil {
			note(&m.notes.Dropped, "client.containerSecurityContext.tlsInit: legate has no such container.")
		}
		delete(security, "tlsInit")
	}
	if text, ok := get(m.ours, "client.resources").(string); ok {
		var resources tree
		if err := yaml.Unmarshal([]byte(text), &resources, keepNumbers); err != nil {
			return fmt.Errorf("client.resources cannot be read: %w", err)
		}
		set(m.ours, "client.resources", resources)
	}
	if getText(m.ours, "dns.clusterIP") != "" {
		set(m.ours, "dns.clusterIP", "")
		note(&m.notes.Dropped, "dns.clusterIP: consul-k8s's Service holds that address until the steps move it.")
	}
	if get(m.ours, "client.enabled") != true {
		return nil
	}
	if get(m.ours, "global.acls.manageSystemACLs") == true {
		account := config.ServiceAccount{Namespace: m.Namespace, Name: m.fullName() + "-client"}
		set(m.ours, "authMethod.nodeAgents", []config.ServiceAccount{account})
		note(&m.notes.Added, "authMethod.nodeAgents (until the last step: lets consul-k8s's agents restart and log in).")
	}
	if get(m.ours, "dns.enabled") == true {
		// Not "chart" and "component", with which consul-k8s's DaemonSet would select the pods too.
		for label, value := range map[string]string{"app": m.appName(), "release": m.Release, "hasDNS": "true"} {
			set(m.ours, "client.extraLabels."+label, value)
		}
		note(&m.notes.Added, "client.extraLabels (consul-k8s's DNS Service then reaches the agents of both).")
	}
	return m.avoidTheirNodes()
}

func (m *migration) avoidTheirNodes() error {
	affinity, err := readAffinity(get(m.ours, "client.affinity"))
	if err != nil {
		return fmt.Errorf("client.affinity cannot be read: %w", err)
	}
	if affinity.NodeAffinity == nil {
		affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	required := &affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil || len((*required).NodeSelectorTerms) == 0 {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	// A node need match only one term, so each must have it.
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions,
			corev1.NodeSelectorRequirement{Key: NodeLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{nodeTheirs, nodeEmpty}})
	}
	set(m.ours, "client.affinity", affinity)
	note(&m.notes.Added, "client.affinity (keeps legate's agents off the nodes that are still consul-k8s's).")
	return nil
}

// readAffinity takes YAML in a string, as consul-k8s has it, or plain.
func readAffinity(value any) (affinity corev1.Affinity, err error) {
	text, isText := value.(string)
	encoded := []byte(text)
	if !isText {
		if encoded, err = json.Marshal(value); err != nil {
			return affinity, err
		}
	}
	err = yaml.UnmarshalStrict(encoded, &affinity)
	return affinity, err
}

var imageVersion = regexp.MustCompile(`:v?1\.([0-9]+)\b[^/]*$`)

// oldestMinor is the first Consul 1.x that has every key of the agents' config.
const oldestMinor = 14

// noteLosses names what works under consul-k8s and will not under legate.
func (m *migration) noteLosses(values *config.Values) {
	lost := &m.notes.Lost
	if getText(m.theirs, "connectInject.enabled") == "" {
		note(&m.notes.Check, "connectInject is unset, and in consul-k8s 1.x it is then on. legate runs no service mesh: check that no pod uses it.")
	}
	if !values.ClientEnabled() {
		return
	}
	note(lost, "Services and checks that were registered through an agent's API go with that agent. "+
		"As each node changes hands, in either direction, its apps must register again.")
	note(lost, "A node has no agent between the old one's leaving and the new one's joining. Its sessions and locks are released.")
	if tls := values.Global.TLS; tls.Enabled && !tls.EnableAutoEncrypt {
		note(lost, "HTTPS on the nodes' port 8501. Without global.tls.enableAutoEncrypt, legate's agents have no certificate, and serve plain HTTP on 8500.")
	}
	if getText(m.ours, "global.image")+getText(m.ours, "client.image") == "" {
		note(&m.notes.Check, "global.image is unset, so the agents will run %s. Set it to the image that they run now, if that is 1.%d or later.",
			values.AgentImage(), oldestMinor)
	} else if match := imageVersion.FindStringSubmatch(values.AgentImage()); match != nil {
		if minor, err := strconv.Atoi(match[1]); err == nil && minor < oldestMinor {
			note(&m.notes.Check, "legate's agents need Consul 1.%d or later, and the image is %s. Upgrade the servers first, and then set a later one.",
				oldestMinor, values.AgentImage())
		}
	}
}
