package webhook

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// gossipMode is how other agents reach this one.
type gossipMode string

const (
	hostPortMode    gossipMode = "host-port"
	hostNetworkMode gossipMode = "host-network"
	podIPMode       gossipMode = "pod-ip"
)

// exposeGossip settles the agent's address and port, and opens that port.
func (m *mutation) exposeGossip() *refusal {
	if refusal := m.chooseMode(); refusal != nil {
		return refusal
	}
	choosePort := m.agentPort
	if m.sidecar {
		choosePort = m.sidecarPort
	}
	number, refusal := choosePort()
	if refusal != nil {
		return refusal
	}
	m.settings.GossipPort = int(number)
	m.settings.Advertise = reference(contract.EnvHostIP)
	switch m.mode {
	case podIPMode:
		m.settings.Advertise = reference(contract.EnvPodIP)
	case hostNetworkMode:
		if refusal := m.useHostNetwork(); refusal != nil {
			return refusal
		}
	case hostPortMode:
	}
	m.checkOwnAdvertise()
	m.deliverGossipKey()
	return m.declarePorts(number)
}

// checkOwnAdvertise speaks up because the agent's flag wins over our config.
func (m *mutation) checkOwnAdvertise() {
	if m.agent == nil || m.mode != hostPortMode {
		return
	}
	if address, set := m.agent.value("advertise"); set && m.inInitContainer(address) == reference(contract.EnvPodIP) {
		m.warn("%s advertises the pod's address, so its host ports have no effect: remove -advertise", m.agent.field())
	}
}

func (m *mutation) chooseMode() *refusal {
	client := &m.values.Client
	switch {
	case m.spec.onHostNetwork():
		m.mode = hostNetworkMode
	case m.tuning.gossipMode != "":
		m.mode = m.tuning.gossipMode
	case client.HostNetwork && !m.sidecar:
		m.mode = hostNetworkMode
	case client.HostNetwork || client.ExposeGossipPorts:
		m.mode = hostPortMode
	default:
		m.mode = podIPMode
	}
	if m.sidecar && m.mode == hostNetworkMode {
		return refuse(conflict, "spec.hostNetwork or the annotation %s puts this pod on the node's network, where a sidecar's localhost "+
			"is shared with the whole node: label the pod %s=%s instead", gossipModeAnnotation, contract.InjectLabel, contract.InjectEnabled)
	}
	return nil
}

var serfPortInHCL = regexp.MustCompile(`\bserf_lan"?\s*[=:]\s*"?([^\s",}]+)`)

// agentPort follows the agent's own command, which would win over our config.
func (m *mutation) agentPort() (int32, *refusal) {
	text, set := m.agent.value("serf-lan-port")
	for _, hcl := range m.agent.values("hcl") {
		if match := serfPortInHCL.FindStringSubmatch(hcl); match != nil {
			text, set = match[1], true
		}
	}
	annotated := m.tuning.gossipPort
	if !set {
		return cmp.Or(annotated, m.declaredSerfPort(), contract.GossipPort), nil
	}
	number, known := parsePort(m.inInitContainer(text))
	switch {
	case !known && annotated == 0:
		return 0, refuse(conflict, "%s sets its gossip port to %q, which legate cannot work out: give that port in the annotation %s",
			m.agent.field(), clip(text), gossipPortAnnotation)
	case !known:
		return annotated, nil
	case annotated != 0 && annotated != number:
		return 0, refuse(conflict, "%s sets its gossip port to %d, but the annotation %s says %d: remove one",
			m.agent.field(), number, gossipPortAnnotation, annotated)
	}
	return number, nil
}

const serfPortName = "serflan"

func (m *mutation) declaredSerfPort() int32 {
	for _, p := range m.agent.Ports {
		if strings.HasPrefix(p.Name, serfPortName) && p.ContainerPort > 0 {
			return p.ContainerPort
		}
	}
	return 0
}

func (m *mutation) useHostNetwork() *refusal {
	if m.spec.HostNetwork != nil && !*m.spec.HostNetwork {
		return refuse(conflict, "spec.hostNetwork is false, but the gossip mode is %s: remove it, or set the annotation %s to %s",
			hostNetworkMode, gossipModeAnnotation, hostPortMode)
	}
	for c := range m.spec.allContainers {
		for i, p := range c.Ports {
			if p.HostPort != 0 && p.HostPort != p.ContainerPort {
				return refuse(conflict, "%s.ports[%d].hostPort differs from its containerPort, which the gossip mode %s does not allow: make them equal",
					c.field(), i, hostNetworkMode)
			}
		}
	}
	if m.spec.HostNetwork == nil {
		m.add("/spec/hostNetwork", encode(true))
	}
	// The one value that the patch replaces. Cluster names would stop resolving under it.
	if m.spec.DNSPolicy == "" || m.spec.DNSPolicy == string(corev1.DNSClusterFirst) {
		m.add("/spec/dnsPolicy", encode(corev1.DNSClusterFirstWithHostNet))
	}
	return nil
}

// declarePorts opens the port by TCP and UDP.
func (m *mutation) declarePorts(number int32) *refusal {
	// A host port on a native sidecar is accepted and never mapped. The pod's
	// containers share one network, so a regular one can carry it.
	carrier := m.spec.Containers[0]
	if m.agent != nil && m.agent.list == regularList {
		carrier = m.agent.container
	}
	var missing []fragment
	for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
		want := corev1.ContainerPort{Name: serfPortName + "-" + strings.ToLower(string(protocol)), ContainerPort: number, Protocol: protocol}
		if m.mode != podIPMode {
			want.HostPort = number
		}
		declared, refusal := m.completePort(want)
		if refusal != nil {
			return refusal
		}
		if slices.ContainsFunc(carrier.Ports, func(p port) bool { return p.Name == want.Name }) {
			want.Name = ""
		}
		if !declared {
			missing = append(missing, encode(want))
		}
	}
	m.extend(carrier.pointer("ports"), carrier.Ports != nil, missing...)
	return nil
}

// completePort looks for want among the pod's own ports, and gives it its host port.
func (m *mutation) completePort(want corev1.ContainerPort) (declared bool, _ *refusal) {
	for _, c := range m.spec.Containers {
		for i, p := range c.Ports {
			sameHostPort := want.HostPort != 0 && p.HostPort == want.HostPort
			if cmp.Or(p.Protocol, "TCP") != string(want.Protocol) || p.ContainerPort != want.ContainerPort && !sameHostPort {
				continue
			}
			switch {
			case m.agent == nil || m.agent.list == regularList && c != m.agent.container:
				return false, refuse(conflict, "%s.ports[%d] uses %d, which is the agent's gossip port: choose another with the annotation %s",
					c.field(), i, want.ContainerPort, gossipPortAnnotation)
			case want.HostPort != 0 && p.HostPort != 0 && p.HostPort != p.ContainerPort:
				return false, refuse(conflict, "%s.ports[%d].hostPort is %d and its containerPort %d, but an agent advertises the port that it listens on: make them equal",
					c.field(), i, p.HostPort, p.ContainerPort)
			case want.HostPort != 0 && p.HostPort == 0 && !declared:
				m.add(c.pointer("ports/"+strconv.Itoa(i)+"/hostPort"), encode(want.HostPort))
			}
			declared = true
		}
	}
	return declared, nil
}

// deliverGossipKey chooses where client-acl-init finds the key.
func (m *mutation) deliverGossipKey() {
	encryption := &m.values.Global.GossipEncryption
	hasOwnKey := m.agent != nil && len(m.agent.values("encrypt")) > 0
	switch {
	case m.tuning.gossipKey != secretKey{}:
		m.gossipKey = m.tuning.gossipKey
	case !encryption.IsSet() || hasOwnKey:
	case encryption.Delivery == config.GossipKeyBySecret:
		m.gossipKey = secretKey{encryption.SecretName, encryption.SecretKey}
	case m.login || !m.values.Global.ACLs.ManageSystemACLs:
		m.settings.GossipKeyKV = true
	default:
		m.warn("without a login the agent cannot fetch the gossip key: name a Secret that holds it in the annotation %s", gossipKeySecretAnnotation)
	}
	if m.gossipKey != (secretKey{}) {
		m.settings.GossipKeyFile = contract.GossipKeyFile
	}
}
