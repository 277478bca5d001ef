package webhook

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
)

// serverPort is one of the ports that an exposed server advertises.
type serverPort struct {
	// What it is called in expose.ports, in Consul's flags, and in consul-k8s's container.
	key, flag, name string
	inHCL           *regexp.Regexp
	number          int
	udp             bool
}

var (
	serverPortInHCL  = regexp.MustCompile(`\bserver"?\s*[=:]\s*"?([-0-9$][^\s",}]*)`)
	serfWANPortInHCL = regexp.MustCompile(`\bserf_wan"?\s*[=:]\s*"?([^\s",}]+)`)
	lanAddressInHCL  = regexp.MustCompile(`\badvertise_addr"?\s*[=:]`)
	wanAddressInHCL  = regexp.MustCompile(`\badvertise_addr_wan"?\s*[=:]`)
)

func serverPorts(expose *config.Expose) []serverPort {
	ports := []serverPort{{"server", "server-port", "server", serverPortInHCL, expose.Ports.Server, false}}
	if expose.LAN() {
		ports = append(ports, serverPort{"serfLAN", "serf-lan-port", serfPortName, serfPortInHCL, expose.Ports.SerfLAN, true})
	}
	if expose.WAN() {
		ports = append(ports, serverPort{"serfWAN", "serf-wan-port", "serfwan", serfWANPortInHCL, expose.Ports.SerfWAN, true})
	}
	return ports
}

// checkServerAddresses refuses a command line that would win over the controller's address.
func (m *mutation) checkServerAddresses(lanByVariable bool) *refusal {
	expose := &m.values.Expose
	for _, address := range []struct {
		flag          string
		inHCL         *regexp.Regexp
		exposed, ours bool
	}{
		{"advertise", lanAddressInHCL, expose.LAN(), lanByVariable},
		{"advertise-wan", wanAddressInHCL, expose.WAN(), false},
	} {
		_, set := m.agent.value(address.flag)
		if address.exposed && (set && !address.ours || slices.ContainsFunc(m.agent.values("hcl"), address.inHCL.MatchString)) {
			return refuse(conflict, "%s sets an address by -%s or -hcl, which would win over the outside one: remove it", m.agent.field(), address.flag)
		}
	}
	return nil
}

// openServerPorts checks that the server will listen where it is looked for, and maps host ports.
func (m *mutation) openServerPorts() *refusal {
	expose := &m.values.Expose
	var wanted []corev1.ContainerPort
	want := func(number int, protocol corev1.Protocol) {
		wanted = append(wanted, corev1.ContainerPort{ContainerPort: int32(number), HostPort: int32(number), Protocol: protocol}) //nolint:gosec // Validated ports.
	}
	for _, p := range serverPorts(expose) {
		if refusal := m.checkServerPort(p); refusal != nil {
			return refusal
		}
		if want(p.number, corev1.ProtocolTCP); p.udp {
			want(p.number, corev1.ProtocolUDP)
		}
	}
	for _, number := range expose.Ports.API {
		want(number, corev1.ProtocolTCP)
	}
	if expose.Type != config.ExposeByHostPort {
		return nil
	}
	return m.mapHostPorts(wanted)
}

func (m *mutation) checkServerPort(p serverPort) *refusal {
	a := m.agent
	text, set := a.value(p.flag)
	for _, hcl := range a.values("hcl") {
		if match := p.inHCL.FindStringSubmatch(hcl); match != nil {
			text, set = match[1], true
		}
	}
	if m.values.Expose.Type == config.ExposeByNodePort {
		if set {
			return refuse(conflict, "%s sets a port by -%s or -hcl, but each server must listen on its own node ports: remove it", a.field(), p.flag)
		}
		return nil
	}
	if number, _ := parsePort(m.inInitContainer(text)); set && int(number) != p.number {
		return refuse(conflict, "%s sets -%s to %q, but expose.ports.%s is %d: make them the same number", a.field(), p.flag, clip(text), p.key, p.number)
	}
	for i, declared := range a.Ports {
		if name, _, _ := strings.Cut(declared.Name, "-"); name == p.name && (p.udp || name == declared.Name) && int(declared.ContainerPort) != p.number {
			return refuse(conflict, "%s.ports[%d] is %s on %d, but expose.ports.%s is %d: make them the same number",
				a.field(), i, declared.Name, declared.ContainerPort, p.key, p.number)
		}
	}
	return nil
}

func (m *mutation) mapHostPorts(wanted []corev1.ContainerPort) *refusal {
	// A host port on a native sidecar is never mapped.
	carrier := m.spec.Containers[0]
	if m.agent.list == regularList {
		carrier = m.agent.container
	}
	var missing []fragment
	for _, want := range wanted {
		i := slices.IndexFunc(carrier.Ports, func(p port) bool {
			return p.ContainerPort == want.ContainerPort && cmp.Or(p.Protocol, "TCP") == string(want.Protocol)
		})
		switch {
		case i < 0:
			missing = append(missing, encode(want))
		case carrier.Ports[i].HostPort == 0:
			m.add(carrier.pointer("ports/"+strconv.Itoa(i)+"/hostPort"), encode(want.HostPort))
		case carrier.Ports[i].HostPort != want.HostPort:
			return refuse(conflict, "%s.ports[%d].hostPort is %d and its containerPort %d, but an agent advertises the port that it listens on: make them equal",
				carrier.field(), i, carrier.Ports[i].HostPort, want.ContainerPort)
		}
	}
	m.extend(carrier.pointer("ports"), carrier.Ports != nil, missing...)
	return nil
}
