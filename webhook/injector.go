package webhook

import (
	"errors"
	"fmt"
	"hash/fnv"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// Injector patches pods under one set of values. It is safe for concurrent use.
type Injector struct {
	values *config.Values
	ca     string

	// The init container's settings for each kind of pod, before the pod's own part.
	workloadSettings, agentSettings, sidecarSettings contract.Init

	// operatorSetsListeners means that client.extraConfig may open an agent's API.
	operatorSetsListeners bool

	workloadEndpoint endpoint
	workloadInit     fragment
	bearerVolume     fragment
}

// New reads Consul's CA, and prepares all that is the same for every pod.
func New(values *config.Values) (*Injector, error) {
	if values.ServersOnly() {
		return &Injector{values: values}, nil
	}
	if len(values.ExternalServers.Hosts) == 0 {
		return nil, errors.New("externalServers.hosts is empty: list the Consul servers that pods log in to")
	}
	servers, err := values.PublicConsul()
	if err != nil {
		return nil, err
	}
	in := &Injector{values: values, bearerVolume: bearerVolume(values)}
	if values.Global.TLS.Enabled {
		if in.ca, err = values.CACertPEM(); err != nil {
			return nil, err
		}
	}
	if in.workloadEndpoint, err = workloadEndpoint(values, servers); err != nil {
		return nil, err
	}
	if err := in.prepareSettings(); err != nil {
		return nil, err
	}
	plain := mutation{Injector: in, spec: &podSpec{}, settings: in.workloadSettings, login: values.Global.ACLs.ManageSystemACLs}
	in.workloadInit = plain.buildInitContainer()
	return in, nil
}

func (in *Injector) prepareSettings() error {
	global, servers := &in.values.Global, &in.values.ExternalServers
	common := contract.Init{
		Servers:     servers.Hosts,
		ServerPort:  servers.HTTPSPort,
		UseHTTPS:    global.TLS.Enabled,
		SystemRoots: global.TLS.Enabled && servers.UseSystemRoots,
		Datacenter:  global.Datacenter,
		Timeout:     in.values.Init.Timeout,
		Cluster:     global.Name,
		LogLevel:    global.LogLevel,
		LogJSON:     global.LogJSON,
	}
	if global.TLS.Enabled {
		common.TLSServerName = literal(servers.TLSServerName)
	}
	in.workloadSettings = common
	in.workloadSettings.ConnectCA = in.workloadEndpoint.onNode && in.workloadEndpoint.needsCA

	var err error
	if common.Join, err = in.values.JoinAddresses(); err != nil {
		return err
	}
	common.ConfigDir = contract.ConfigDir
	common.AutoEncrypt = global.TLS.EnableAutoEncrypt
	common.SkipRPCVerify = !global.TLS.Verify
	in.agentSettings, in.sidecarSettings = common, common
	in.agentSettings.AgentConfig = sharedAgentConfig(in.values, string(in.values.Client.ExtraConfig), false)

	// A sidecar stays on localhost, whatever was meant for the node agents.
	extra, err := in.values.Client.ExtraConfig.Sections(in.values.Definitions)
	if err != nil {
		return fmt.Errorf("client.extraConfig %w", err)
	}
	for _, key := range listenerKeys {
		in.operatorSetsListeners = in.operatorSetsListeners || extra[key] != nil
		delete(extra, key)
	}
	in.sidecarSettings.AgentConfig = sharedAgentConfig(in.values, string(encode(extra)), true)
	return nil
}

// sharedAgentConfig holds the values that apply to every agent. Defaults are
// left out, so that they do not override the agent's own files.
func sharedAgentConfig(values *config.Values, extra string, sidecar bool) contract.List {
	type telemetry struct {
		Retention string `json:"prometheus_retention_time"`
	}
	shared := struct {
		Domain             string            `json:"domain,omitempty"`
		Recursors          []string          `json:"recursors,omitempty"`
		NodeMeta           map[string]string `json:"node_meta,omitempty"`
		Telemetry          *telemetry        `json:"telemetry,omitempty"`
		DisableUpdateCheck bool              `json:"disable_update_check,omitempty"`
	}{Recursors: values.Global.Recursors, NodeMeta: values.Client.NodeMeta, DisableUpdateCheck: sidecar}
	if values.Global.Domain != config.Default().Global.Domain {
		shared.Domain = values.Global.Domain
	}
	if metrics := values.Global.Metrics; metrics.Enabled && metrics.EnableAgentMetrics {
		shared.Telemetry = &telemetry{metrics.AgentMetricsRetentionTime.String()}
	}
	var configs contract.List
	for _, text := range []string{string(encode(shared)), extra} {
		if text != "" && text != "{}" {
			configs = append(configs, literal(text))
		}
	}
	return configs
}

// Patch returns the JSON Patch for a pod or a pod template, given as JSON, or
// nil if it needs none. It takes the namespace's mode to be enabled. A
// sidecar's host port derives from the workload's name, since no allocator is there to ask.
func (in *Injector) Patch(podJSON []byte, namespace, workload string) (patch []byte, warnings []string, err error) {
	var p pod
	if err := decode(podJSON, &p); err != nil {
		return nil, nil, err
	}
	hash, fixedPort := fnv.New32a(), false
	result := in.mutate(&p, placement{namespace: namespace, workload: workload, hostPort: func() (int32, error) {
		_, _ = hash.Write([]byte(namespace + "/" + workload))
		fixedPort = true
		ports := in.values.Sidecar.HostPorts
		return int32(ports.First + int(hash.Sum32()>>1)%(ports.Last-ports.First+1)), nil //nolint:gosec // Validated ports.
	}}, nil)
	if result.refusal != nil {
		return nil, nil, result.refusal
	}
	if fixedPort {
		result.warnings = append(result.warnings,
			"injected offline, the sidecar has one host port for all replicas, so no two can share a node: the webhook gives each its own")
	}
	return result.patch, result.warnings, nil
}
