package webhook

import (
	"fmt"
	"path"
	"strings"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// hostIPVariable is prefixed, so that it never collides with an app's own.
const hostIPVariable = "LEGATE_HOST_IP"

var (
	tokenFileVariable = variable(api.HTTPTokenFileEnvName, contract.TokenFile)
	caFileVariable    = variable(api.HTTPCAFile, path.Join(contract.LoginDir, contract.CAFileName))
	hostIPDefinition  = encode(fromField(hostIPVariable, "status.hostIP"))
)

func variable(name, value string) fragment { return encode(corev1.EnvVar{Name: name, Value: value}) }

// endpoint is where a pod's apps find Consul's API. The zero value leaves them
// at the CLI's default, which is an agent on localhost.
type endpoint struct {
	address    fragment
	serverName fragment
	// onNode means that address refers to hostIPVariable.
	onNode bool
	// needsCA means that apps verify it with a file from client-acl-init.
	needsCA bool
	// needsClientCert means that it is a server which demands one.
	needsClientCert bool
}

var sidecarEndpoint = endpoint{address: variable(api.HTTPAddrEnvName, fmt.Sprintf("http://127.0.0.1:%d", contract.HTTPPort))}

// workloadEndpoint is the node's agent if there is one, and otherwise the first server.
func workloadEndpoint(values *config.Values, servers consul.Options) (endpoint, error) {
	if values.ClientEnabled() {
		scheme, port := "http", contract.HTTPPort
		// Only auto_encrypt gives an agent a certificate.
		https := values.Global.TLS.EnableAutoEncrypt && values.Global.TLS.HTTPSOnly
		if https {
			scheme, port = "https", contract.HTTPSPort
		}
		address := fmt.Sprintf("%s://%s:%d", scheme, reference(hostIPVariable), port)
		return endpoint{address: variable(api.HTTPAddrEnvName, address), onNode: true, needsCA: https}, nil
	}
	urls, err := servers.URLs()
	if err != nil {
		return endpoint{}, err
	}
	server := endpoint{address: variable(api.HTTPAddrEnvName, urls[0]), needsCA: servers.CAPEM != "", needsClientCert: values.HasClientCertificate()}
	if servers.HTTPS && servers.ServerName != "" {
		server.serverName = variable(api.HTTPTLSServerName, literal(servers.ServerName))
	}
	return server, nil
}

// connectApps gives each container its mounts, and the variables that the Consul
// CLI and SDKs read. Those before our init container run too early to use them.
func (m *mutation) connectApps(ours *container) *refusal {
	for c := range m.spec.allContainers {
		tooEarly := ours != nil && c.list == initList && c.index <= ours.index
		if tooEarly || ours != nil && c.list == initList && c.Name == contract.SidecarContainer {
			continue
		}
		mounts := make([]fragment, 0, 2)
		if ours == nil && m.agent != nil && c == m.agent.container {
			mounts = m.agentMounts()
		}
		if m.tuning.tokenContainers == nil || m.tuning.tokenContainers[c.Name] {
			switch i := c.mountIndex(contract.LoginDir); {
			case !m.hasLoginDir():
			case i < 0:
				mounts = append(mounts, loginMount)
			case c.VolumeMounts[i].Name != contract.LoginVolume:
				return refuse(conflict, "%s.volumeMounts[%d] is at %s, where the token goes: mount it elsewhere, or leave this container out of the annotation %s",
					c.field(), i, contract.LoginDir, tokenContainersAnnotation)
			case ours != nil:
				continue // Connected on an earlier pass, perhaps under other settings.
			}
			if m.needsClientCert(c) {
				mounts = append(mounts, appClientCertMount)
			}
			m.addVariables(c)
		}
		m.extend(c.pointer("volumeMounts"), c.VolumeMounts != nil, mounts...)
	}
	return nil
}

// ownVariables says which of Consul's variables a container sets itself.
type ownVariables struct{ token, address, ca, serverName, hostIP bool }

func (c *container) ownVariables() (own ownVariables) {
	for i := range c.Env {
		name := c.Env[i].Name
		if !strings.HasPrefix(name, "CONSUL_") && name != hostIPVariable {
			continue
		}
		switch name {
		case api.HTTPTokenEnvName, api.HTTPTokenFileEnvName:
			own.token = true
		case api.HTTPAddrEnvName:
			own.address = true
		case api.HTTPCAFile, api.HTTPCAPath:
			own.ca = true
		case api.HTTPTLSServerName:
			own.serverName = true
		case hostIPVariable:
			own.hostIP = true
		}
	}
	return own
}

func (m *mutation) addVariables(c *container) {
	own, target := c.ownVariables(), m.endpoint()
	added := make([]fragment, 0, 5)
	if m.login && !own.token {
		added = append(added, tokenFileVariable)
	}
	if target.needsCA && m.hasLoginDir() && !own.ca {
		added = append(added, caFileVariable)
	}
	if m.needsClientCert(c) {
		added = append(added, appClientCertEnv...)
	}
	if target.address != nil && !own.address {
		if target.onNode && !own.hostIP {
			added = append(added, hostIPDefinition)
		}
		added = append(added, target.address)
		if target.serverName != nil && !own.serverName {
			added = append(added, target.serverName)
		}
	}
	m.extend(c.pointer("env"), c.Env != nil, added...)
}

func (m *mutation) endpoint() *endpoint {
	switch {
	case m.sidecar:
		return &sidecarEndpoint
	case m.agent != nil:
		return &endpoint{}
	}
	return &m.workloadEndpoint
}
