package webhook

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

const (
	extraConfigAnnotation = contract.Prefix + "extra-config"
	configMapAnnotation   = contract.Prefix + "config-map"

	definitionsDirFlag = "-config-dir=" + contract.DefinitionsDir
)

var (
	definitionsMount = corev1.VolumeMount{Name: contract.DefinitionsVolume, MountPath: contract.DefinitionsDir, ReadOnly: true}

	// operatorKeys start the keys that decide whom an agent joins and trusts, what
	// it is called, who can reach it and what it may run.
	operatorKeys = []string{
		"acl", "addresses", "advertise_addr", "auto_config", "auto_encrypt", "bind_addr", "bootstrap", "ca_", "cert_file", "client_addr",
		"data_dir", "datacenter", "disable_remote_exec", "enable_local_script_checks", "enable_script_checks", "encrypt", "key_file",
		"node_id", "node_name", "ports", "primary_", "retry_join", "serf_", "server", "start_join", "tls", "verify_",
	}
	// listenerKeys decide who can reach an agent's API.
	listenerKeys = []string{"addresses", "client_addr"}
	// definitionKeys are those for which an agent uses its default token.
	definitionKeys = []string{"service", "services", "check", "checks", "watches"}
)

func (t *tuning) definesAnything() bool {
	return t.extraConfig != "" || t.configMap != "" || t.service != nil
}

// addDefinitions passes the pod's own config, service and ConfigMap to its agent.
func (m *mutation) addDefinitions() *refusal {
	if refusal := m.addService(); refusal != nil {
		return refusal
	}
	if m.tuning.extraConfig == "" && m.tuning.configMap == "" {
		return nil
	}
	sections, refusal := m.checkExtraConfig()
	if refusal != nil {
		return refusal
	}
	// Later files win. The ConfigMap is loaded before them all.
	policy := encode(struct {
		LocalScripts  bool `json:"enable_local_script_checks"`
		RemoteScripts bool `json:"enable_script_checks"`
		AutoReload    bool `json:"auto_reload_config,omitempty"`
	}{LocalScripts: m.values.Definitions.AllowScripts, AutoReload: m.tuning.configMap != ""})
	m.settings.AgentConfig = slices.Concat(contract.List{string(policy)}, m.settings.AgentConfig)
	if m.tuning.extraConfig != "" {
		m.settings.AgentConfig = append(m.settings.AgentConfig, literal(string(m.tuning.extraConfig)))
	}

	defines := slices.ContainsFunc(definitionKeys, func(key string) bool { return sections[key] != nil })
	m.settings.DefaultToken = m.login && (defines || m.tuning.configMap != "")
	if m.settings.DefaultToken && m.agent != nil && (m.agent.servesBeyondPod() || m.operatorSetsListeners || m.mode == hostNetworkMode) {
		return refuse(conflict, "%s serves its API beyond the pod, by its command or by client.extraConfig, and definitions from %s or %s would lend the pod's token to every caller: "+
			"keep it on the pod's own localhost, or use the annotation %s", m.agent.field(), configMapAnnotation, extraConfigAnnotation, servicePortAnnotation)
	}
	return nil
}

func (a *agent) servesBeyondPod() bool {
	address, set := a.value("client")
	ip, err := netip.ParseAddr(address)
	return set && (err != nil || !ip.IsLoopback()) || a.variable("CONSUL_CLIENT_INTERFACE") != nil ||
		slices.ContainsFunc(a.values("hcl"), func(hcl string) bool {
			return slices.ContainsFunc(listenerKeys, func(key string) bool { return strings.Contains(hcl, key) })
		})
}

func (m *mutation) checkExtraConfig() (map[string]json.RawMessage, *refusal) {
	sections, err := m.tuning.extraConfig.Sections(m.values.Definitions)
	if err != nil {
		return nil, refuse(badAnnotation, "annotation %s %v", extraConfigAnnotation, err)
	}
	for _, key := range slices.Sorted(maps.Keys(sections)) {
		if slices.ContainsFunc(operatorKeys, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return nil, refuse(badAnnotation, "annotation %s has the key %s, which only the operator sets: remove it", extraConfigAnnotation, key)
		}
		if !m.values.Definitions.AllowScripts && slices.Contains(definitionKeys, key) && runsScript(sections[key]) {
			return nil, refuse(badAnnotation, "annotation %s has a script under %s: use an HTTP check or handler, or have the operator set definitions.allowScripts",
				extraConfigAnnotation, key)
		}
	}
	return sections, nil
}

// definition is a service, a check or a watch, as far as scripts go.
type definition struct {
	Args       json.RawMessage `json:"args"`
	ScriptArgs json.RawMessage `json:"scriptargs"`
	Handler    json.RawMessage `json:"handler"`
	Check      json.RawMessage `json:"check"`
	Checks     json.RawMessage `json:"checks"`
}

// definitionsIn reads one or a list. Any other shape is the agent's to report.
func definitionsIn(value json.RawMessage) []definition {
	var list []definition
	if json.Unmarshal(value, &list) != nil {
		list = make([]definition, 1)
		_ = json.Unmarshal(value, &list[0])
	}
	return list
}

func runsScript(value json.RawMessage) bool {
	isScript := func(d definition) bool { return d.Args != nil || d.ScriptArgs != nil || d.Handler != nil }
	return slices.ContainsFunc(definitionsIn(value), func(d definition) bool {
		return isScript(d) || slices.ContainsFunc(slices.Concat(definitionsIn(d.Check), definitionsIn(d.Checks)), isScript)
	})
}

func definitionsVolume(configMap string, policy config.Definitions) fragment {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	if policy.AllowScripts {
		source.DefaultMode = new(int32(0o555)) // So that a script can live beside its check.
	}
	return encode(corev1.Volume{Name: contract.DefinitionsVolume, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
}

// definitionFlags returns what the agent's command needs to load the ConfigMap.
func (m *mutation) definitionFlags() ([]fragment, *refusal) {
	a := m.agent
	if m.tuning.configMap == "" {
		return nil, nil
	}
	if i := a.mountIndex(contract.DefinitionsDir); i >= 0 {
		return nil, refuse(conflict, "%s.volumeMounts[%d] is at %s, where the ConfigMap of the annotation %s goes: remove one",
			a.field(), i, contract.DefinitionsDir, configMapAnnotation)
	}
	switch {
	case a.loadsDir(contract.DefinitionsDir):
	case a.launch == inShell:
		return nil, refuse(configNotLoaded, "%s.command starts Consul inside a shell, which would never load the ConfigMap of the annotation %s: add %s after \"consul agent\"",
			a.field(), configMapAnnotation, definitionsDirFlag)
	case a.launch == opaque:
		m.warn("legate cannot see how %s starts Consul: make sure that it passes %s", a.field(), definitionsDirFlag)
	default:
		return []fragment{encode(definitionsDirFlag)}, nil
	}
	return nil, nil
}
