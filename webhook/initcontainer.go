package webhook

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// podFields is what the init container learns from the downward API.
var podFields = []struct{ variable, path string }{
	{contract.EnvPodName, "metadata.name"},
	{contract.EnvPodNamespace, "metadata.namespace"},
	{contract.EnvPodUID, "metadata.uid"},
	{contract.EnvPodIP, "status.podIP"},
	{contract.EnvHostIP, "status.hostIP"},
	{contract.EnvNodeName, "spec.nodeName"},
}

func fromField(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
}

// findInitContainer returns the one that legate added, or nil. The pod's
// structure decides: a marker could be copied to a pod that has none.
func findInitContainer(spec *podSpec) (*container, *refusal) {
	for c := range spec.allContainers {
		if c.Name != contract.InitContainer {
			continue
		}
		if c.list != initList || c.variable(contract.EnvPodUID) == nil {
			return nil, refuse(conflict, "%s.name is %s, but legate did not add it: remove that container, or label the pod %s=%s",
				c.field(), c.Name, contract.InjectLabel, contract.InjectDisabled)
		}
		return c, nil
	}
	return nil, nil
}

// initContainer returns the ready-made one for most pods, which differ in nothing that it holds.
func (m *mutation) initContainer() fragment {
	if !m.hasAgent() && !m.tuning.noLogin && m.tuning.initResources == nil && !m.runsAsRoot() && !m.spec.Resources.areSet() {
		return m.workloadInit
	}
	return m.buildInitContainer()
}

// bareInitContainer has no arguments or mounts yet.
func (m *mutation) bareInitContainer() corev1.Container {
	container := corev1.Container{
		Name:            contract.InitContainer,
		Image:           m.values.Init.Image,
		ImagePullPolicy: corev1.PullPolicy(m.values.Global.ImagePullPolicy),
		Command:         []string{"/" + contract.InitContainer},
		Resources:       m.resources(m.values.Init.Resources, m.tuning.initResources),
		SecurityContext: restricted(nil),

		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	// Otherwise the user is left to the image, or to a namespace that assigns them.
	if m.runsAsRoot() {
		container.SecurityContext.RunAsUser = new(int64(contract.ImageUser))
	}
	for _, field := range podFields {
		container.Env = append(container.Env, fromField(field.variable, field.path))
	}
	return container
}

func (m *mutation) buildInitContainer() fragment {
	container := m.bareInitContainer()
	if m.ca != "" {
		container.Env = append(container.Env, corev1.EnvVar{Name: contract.EnvCACert, Value: m.ca})
	}

	settings := m.settings
	mount := func(volume, dir string, readOnly bool) {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: dir, ReadOnly: readOnly})
	}
	if m.hasLoginDir() {
		settings.TokenFile = contract.TokenFile
		mount(contract.LoginVolume, contract.LoginDir, false)
	}
	if m.login {
		settings.AuthMethod, settings.BearerFile = m.values.MethodName(), contract.BearerFile
		mount(contract.BearerVolume, contract.BearerDir, true)
	}
	if m.hasAgent() {
		mount(m.configVolume, contract.ConfigDir, false)
	}
	if settings.GossipKeyFile != "" {
		mount(contract.GossipKeyVolume, contract.GossipKeyDir, true)
	}
	if volume := m.dataVolume(); volume != "" {
		settings.DataDir = contract.DataDir
		mount(volume, contract.DataDir, false)
	}
	if m.values.HasClientCertificate() {
		container.Env = append(container.Env, clientCertEnv...)
		container.VolumeMounts = append(container.VolumeMounts, clientCertMount)
	}
	container.Args = settings.Args()
	return encode(container)
}

func (m *mutation) runsAsRoot() bool {
	user := m.spec.SecurityContext.RunAsUser
	return user != nil && *user == 0
}

// restricted meets the Pod Security level of that name.
func restricted(user *int64) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:                user,
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// resources lays a pod's annotations over the defaults. Each sets a request and
// its limit together, so that a Guaranteed pod stays so.
func (m *mutation) resources(defaults config.Resources, annotated corev1.ResourceList) corev1.ResourceRequirements {
	// The pod's own amounts cover ours, which might exceed them.
	if m.spec.Resources.areSet() {
		defaults = config.Resources{}
	}
	merged := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	maps.Copy(merged.Requests, defaults.Requests)
	maps.Copy(merged.Limits, defaults.Limits)
	maps.Copy(merged.Requests, annotated)
	maps.Copy(merged.Limits, annotated)
	return merged
}
