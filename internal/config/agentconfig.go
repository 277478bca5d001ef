package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/suggest"
)

// Definitions is the operator's say over what pods may give their agents.
type Definitions struct {
	// AllowScripts lets script checks and watch handlers run.
	AllowScripts bool `json:"allowScripts"`
	// NewerKeys are top-level keys of a Consul that is newer than agentKeys.
	NewerKeys []string `json:"newerKeys"`
}

// AgentConfig is free-form agent config, as JSON. In the values file it is
// JSON in a string, as for consul-k8s, or plain YAML.
type AgentConfig string

// maxAgentConfig keeps it well inside Linux's 128 KiB for one argument.
const maxAgentConfig = 64 << 10

// agentKeys are the top-level keys that Consul accepts from a user: those of
// 1.14 and, on the last line, those added since. Any other stops the agent.
var agentKeys = strings.Fields(`
	acl acl_agent_master_token acl_agent_token acl_datacenter acl_default_policy acl_down_policy acl_enable_key_list_policy
	acl_master_token acl_replication_token acl_token acl_ttl addresses advertise_addr advertise_addr_ipv4 advertise_addr_ipv6
	advertise_addr_wan advertise_addr_wan_ipv4 advertise_addr_wan_ipv6 advertise_reconnect_timeout alt_domain audit auto_config
	auto_encrypt auto_reload_config autopilot bind_addr bootstrap bootstrap_expect ca_file ca_path cache cert_file check
	check_output_max_size check_update_interval checks client_addr cloud config_entries connect data_dir datacenter
	default_query_time disable_anonymous_signature disable_coordinates disable_host_node_id disable_http_unprintable_char_filter
	disable_keyring_file disable_remote_exec disable_update_check discard_check_output discovery_max_stale dns_config domain
	enable_acl_replication enable_agent_tls_for_checks enable_central_service_config enable_debug enable_local_script_checks
	enable_script_checks enable_syslog encrypt encrypt_verify_incoming encrypt_verify_outgoing gossip_lan gossip_wan http_config
	key_file leave_on_terminate license_path limits log_file log_json log_level log_rotate_bytes log_rotate_duration
	log_rotate_max_files max_query_time node_id node_meta node_name non_voting_server partition peering performance pid_file ports
	primary_datacenter primary_gateways primary_gateways_interval protocol raft_boltdb raft_protocol raft_snapshot_interval
	raft_snapshot_threshold raft_trailing_logs read_replica reconnect_timeout reconnect_timeout_wan recursors rejoin_after_leave
	reporting retry_interval retry_interval_wan retry_join retry_join_wan retry_max retry_max_wan rpc segment segments serf_lan
	serf_lan_allowed_cidrs serf_wan serf_wan_allowed_cidrs server server_name service services session_ttl_min
	skip_leave_on_interrupt snapshot_agent start_join start_join_wan syslog_facility tagged_addresses telemetry tls
	tls_cipher_suites tls_min_version tls_prefer_server_cipher_suites translate_wan_addrs ui ui_config ui_content_path ui_dir
	unix_sockets use_streaming_backend verify_incoming verify_incoming_https verify_incoming_rpc verify_outgoing
	verify_server_hostname watches xds
	default_intention_policy disable_kv_key_validation enable_xds_load_balancing experiments locality raft_logstore raft_prevote_disabled server_rejoin_age_max
`)

// Sections checks c, and returns its top-level keys in lower case, as Consul
// reads them. Its errors read on from the name of c's source.
func (c AgentConfig) Sections(policy Definitions) (map[string]json.RawMessage, error) {
	if c == "" {
		return map[string]json.RawMessage{}, nil
	}
	if len(c) > maxAgentConfig {
		return nil, fmt.Errorf("is over the limit of %d KiB", maxAgentConfig>>10)
	}
	var asWritten map[string]json.RawMessage
	if err := json.Unmarshal([]byte(c), &asWritten); err != nil || asWritten == nil {
		if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
			return nil, fmt.Errorf("is not valid JSON at byte %d: %w", syntax.Offset, err)
		}
		return nil, errors.New(`must be a JSON object, like {"log_level": "debug"}`)
	}
	sections := make(map[string]json.RawMessage, len(asWritten))
	for _, written := range slices.Sorted(maps.Keys(asWritten)) {
		key := strings.ToLower(written)
		if !slices.Contains(agentKeys, key) && !slices.Contains(policy.NewerKeys, key) {
			return nil, fmt.Errorf("has the key %.64q, which would stop the agent. Did you mean %s? If a newer Consul has it, list it in definitions.newerKeys",
				written, suggest.Nearest(key, agentKeys))
		}
		if holdsSecret(key, asWritten[written]) {
			return nil, fmt.Errorf("has a secret under %s, which would stand in the pod's spec: remove it. legate gives the agent its token and the gossip key", key)
		}
		sections[key] = asWritten[written]
	}
	return sections, nil
}

var secretKey = regexp.MustCompile(`^(encrypt|tokens?|authorization|x-consul-token)$|_(token|secret|password)$`)

// holdsSecret looks at the names at every depth, in one pass.
func holdsSecret(key string, value json.RawMessage) bool {
	decoder := jsontext.NewDecoder(bytes.NewReader(value), jsontext.AllowDuplicateNames(true))
	// metaDepth is that of the open meta map, whose keys are the user's own words.
	for name, metaDepth := key, 0; !secretKey.MatchString(name); {
		token, err := decoder.ReadToken()
		if err != nil {
			return false
		}
		depth := decoder.StackDepth()
		kind, read := decoder.StackIndex(depth)
		switch {
		case metaDepth > 0 && depth >= metaDepth:
		case token.Kind() == '{' && strings.HasSuffix(name, "meta"):
			metaDepth = depth
		case token.Kind() == '"' && kind == '{' && read%2 == 1:
			name, metaDepth = strings.ToLower(token.String()), 0
		default:
			metaDepth = 0
		}
	}
	return true
}

func bindAgentConfig(node *yaml.Node, target *AgentConfig, key string) error {
	if node.Kind == yaml.ScalarNode {
		*target = AgentConfig(strings.TrimSpace(node.Value))
		return nil
	}
	text, err := yaml.Marshal(node)
	if err == nil {
		text, err = k8syaml.YAMLToJSON(text)
	}
	if err != nil {
		return faultAt(node, key, "cannot be read: %v", err)
	}
	*target = AgentConfig(text)
	return nil
}

func (v *Values) checkAgentConfig(c *checker) {
	_, err := v.Client.ExtraConfig.Sections(v.Definitions)
	c.that(err == nil, "client.extraConfig %v", err)
}
