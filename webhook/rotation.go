package webhook

import (
	"cmp"
	"path"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// The client certificate's key is secret, so pods mount the controller's copy in their own namespace.
var (
	clientCertVolume = encode(corev1.Volume{Name: contract.ClientCertVolume, VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: contract.ClientCertSecret},
	}})
	clientCertMount = corev1.VolumeMount{Name: contract.ClientCertVolume, MountPath: contract.ClientCertDir, ReadOnly: true}
	clientCertEnv   = []corev1.EnvVar{
		{Name: api.HTTPClientCert, Value: path.Join(contract.ClientCertDir, corev1.TLSCertKey)},
		{Name: api.HTTPClientKey, Value: path.Join(contract.ClientCertDir, corev1.TLSPrivateKeyKey)},
	}

	appClientCertMount = encode(clientCertMount)
	appClientCertEnv   = []fragment{encode(clientCertEnv[0]), encode(clientCertEnv[1])}
)

// needsClientCert reports whether an app calls the servers themselves, with no certificate of its own.
func (m *mutation) needsClientCert(c *container) bool {
	return m.endpoint().needsClientCert && !m.lacksClientCert && c.variable(api.HTTPClientCert) == nil && c.mountIndex(contract.ClientCertDir) < 0
}

// dataVolume names the volume with the agent's data, where client-acl-init puts
// both gossip keys during a rotation. It is "" if that is off or there is none.
func (m *mutation) dataVolume() string {
	switch {
	case !m.values.Global.GossipEncryption.Rotation.Enabled || !m.settings.GossipKeyKV:
		return ""
	case m.sidecar:
		return contract.DataVolume
	}
	dir, _ := m.agent.value("data-dir")
	if i := m.agent.mountIndex(path.Clean(cmp.Or(dir, contract.DataDir))); i >= 0 {
		if mount := m.agent.VolumeMounts[i]; mount.SubPath+mount.SubPathExpr == "" {
			return mount.Name
		}
	}
	m.warn("%s has no volume at its data directory, so it can lose its gossip in a rotation of the key: mount an emptyDir there", m.agent.field())
	return ""
}
