package config

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// Default returns the values of an empty file. The chart's values.yaml agrees with it.
func Default() *Values {
	return &Values{
		Global: Global{
			Name:             "consul",
			Enabled:          true,
			Domain:           "consul",
			Image:            "hashicorp/consul:1.14.11",
			LogLevel:         "info",
			ConsulAPITimeout: consul.DefaultTimeout,
			GossipEncryption: GossipEncryption{Delivery: GossipKeyByKV, Rotation: Rotation{Overlap: 5 * time.Minute}},
			TLS:              TLS{Enabled: true, Verify: true, HTTPSOnly: true, ClientKey: Secret{SecretKey: corev1.TLSPrivateKeyKey}},
			ACLs:             ACLs{ManageSystemACLs: true},
			Metrics:          Metrics{AgentMetricsRetentionTime: time.Minute},
		},
		ExternalServers: ExternalServers{Enabled: true, HTTPSPort: contract.HTTPSPort},
		AuthMethod:      AuthMethod{Type: MethodKubernetes},
		Client:          Client{Enabled: new(false)},
		Expose:          defaultExpose(),
		Discovery:       defaultDiscovery(),
		State:           defaultState(),
		DNS:             DNS{Enabled: new(false)},
		Init: Init{
			Image:     "ghcr.io/legate-k8s/client-acl-init:" + contract.Version,
			Resources: guaranteed("100m", "32Mi"),
			Timeout:   contract.InitTimeout,
		},
		Sidecar: Sidecar{
			Resources: guaranteed("100m", "128Mi"),
			// Below both the NodePort range and Linux's ephemeral ports.
			HostPorts: PortRange{First: 22000, Last: 23999},
		},
	}
}

// guaranteed sets requests equal to limits, so that a Guaranteed pod stays so
// and a ResourceQuota admits it.
func guaranteed(cpu, memory string) Resources {
	amounts := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(cpu),
		corev1.ResourceMemory: resource.MustParse(memory),
	}
	return Resources{Requests: amounts, Limits: amounts.DeepCopy()}
}
