package webhook

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

var (
	loginVolume = inMemory(contract.LoginVolume)
	loginMount  = encode(corev1.VolumeMount{Name: contract.LoginVolume, MountPath: contract.LoginDir, ReadOnly: true})

	configVolume = inMemory(contract.ConfigVolume)
	configMount  = encode(corev1.VolumeMount{Name: contract.ConfigVolume, MountPath: contract.ConfigDir, ReadOnly: true})

	dataVolume = encode(corev1.Volume{Name: contract.DataVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
)

// inMemory keeps the token and the gossip key off the node's disk.
func inMemory(name string) fragment {
	return encode(corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
	}})
}

// bearerVolume is a service account token for the init container alone, so that
// automountServiceAccountToken: false keeps its meaning for the app.
func bearerVolume(values *config.Values) fragment {
	token := &corev1.ServiceAccountTokenProjection{
		Path:              path.Base(contract.BearerFile),
		ExpirationSeconds: new(int64(contract.BearerLifetimeSeconds)),
	}
	// The kubernetes method accepts only the API server's own audience.
	if values.AuthMethod.Type == config.MethodJWT {
		token.Audience = values.Cluster().JWTAudience()
	}
	return encode(corev1.Volume{Name: contract.BearerVolume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
	}})
}

func gossipKeyVolume(source secretKey) fragment {
	return encode(corev1.Volume{Name: contract.GossipKeyVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName: source.name,
		Items:      []corev1.KeyToPath{{Key: source.key, Path: path.Base(contract.GossipKeyFile)}},
	}}})
}

func (s *podSpec) volumeIndex(name string) int {
	return slices.IndexFunc(s.Volumes, func(v volume) bool { return v.Name == name })
}

func (c *container) mountIndex(dir string) int {
	return slices.IndexFunc(c.VolumeMounts, func(m volumeMount) bool { return path.Clean(m.MountPath) == dir })
}

// chooseConfigVolume shares an emptyDir that the agent already has at our
// path, as manifests written for consul-k8s do.
func (m *mutation) chooseConfigVolume() *refusal {
	m.configVolume = contract.ConfigVolume
	if m.agent == nil {
		return nil
	}
	i := m.agent.mountIndex(contract.ConfigDir)
	if i < 0 {
		return nil
	}
	mount := m.agent.VolumeMounts[i]
	if v := m.spec.volumeIndex(mount.Name); v < 0 || m.spec.Volumes[v].EmptyDir == nil || mount.SubPath+mount.SubPathExpr != "" {
		return refuse(conflict, "%s.volumeMounts[%d] is at %s, where %s writes the agent's config: mount it elsewhere, or use a whole emptyDir",
			m.agent.field(), i, contract.ConfigDir, contract.InitContainer)
	}
	m.configVolume, m.sharesConfigVolume = mount.Name, true
	return nil
}

// agentMounts returns those that the pod's own agent lacks.
func (m *mutation) agentMounts() []fragment {
	var mounts []fragment
	if !m.sharesConfigVolume {
		mounts = append(mounts, configMount)
	}
	if m.tuning.configMap != "" {
		mounts = append(mounts, encode(definitionsMount))
	}
	return mounts
}

func (m *mutation) addVolumes() *refusal {
	var gossipKey, definitions fragment
	if m.tuning.configMap != "" {
		definitions = definitionsVolume(m.tuning.configMap, m.values.Definitions)
	}
	if m.settings.GossipKeyFile != "" {
		gossipKey = gossipKeyVolume(m.gossipKey)
	}
	added := make([]fragment, 0, 5)
	for _, v := range [...]struct {
		needed bool
		name   string
		volume fragment
	}{
		{m.hasLoginDir(), contract.LoginVolume, loginVolume},
		{m.login, contract.BearerVolume, m.bearerVolume},
		{m.hasAgent() && !m.sharesConfigVolume, contract.ConfigVolume, configVolume},
		{gossipKey != nil, contract.GossipKeyVolume, gossipKey},
		{definitions != nil, contract.DefinitionsVolume, definitions},
		{m.values.HasClientCertificate(), contract.ClientCertVolume, clientCertVolume},
		{m.sidecar, contract.DataVolume, dataVolume},
	} {
		if !v.needed {
			continue
		}
		if i := m.spec.volumeIndex(v.name); i >= 0 {
			return refuse(conflict, "spec.volumes[%d].name is %s, which legate needs for a volume of its own: rename it", i, v.name)
		}
		added = append(added, v.volume)
	}
	m.extend("/spec/volumes", m.spec.Volumes != nil, added...)
	return nil
}

func (m *mutation) addPullSecrets() {
	var added []fragment
	for _, secret := range m.values.Global.ImagePullSecrets {
		if !slices.Contains(m.spec.ImagePullSecrets, named{secret.Name}) {
			added = append(added, encode(secret))
		}
	}
	m.extend("/spec/imagePullSecrets", m.spec.ImagePullSecrets != nil, added...)
}
