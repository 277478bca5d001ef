package webhook

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

const (
	// consulUser is the official image's. That image starts as root, which runAsNonRoot refuses.
	consulUser = 100
	// maxPortDraws bounds the search for a host port that the app does not use itself.
	maxPortDraws = 8

	localhostFlag = "-client=127.0.0.1"
)

// sidecarListeners are the agent's HTTP and DNS ports on localhost.
var sidecarListeners = []int32{contract.HTTPPort, 8600}

func (m *mutation) checkRoomForSidecar() *refusal {
	for c := range m.spec.allContainers {
		if c.Name == contract.SidecarContainer {
			return refuse(conflict, "%s.name is %s, which is the sidecar's: rename it or, if it is an agent, name it in the annotation %s",
				c.field(), c.Name, agentContainerAnnotation)
		}
		for i, p := range c.Ports {
			if slices.Contains(sidecarListeners, p.ContainerPort) {
				return refuse(conflict, "%s.ports[%d] uses %d, where the sidecar listens: move it, or label the pod %s=%s",
					c.field(), i, p.ContainerPort, contract.InjectLabel, contract.InjectEnabled)
			}
		}
	}
	return nil
}

// sidecarPort gives each pod a host port of its own, so that they can share a node.
func (m *mutation) sidecarPort() (int32, *refusal) {
	number := m.tuning.gossipPort
	if slices.Contains(sidecarListeners, number) {
		return 0, refuse(conflict, "annotation %s is %d, which the sidecar uses for its API: choose another", gossipPortAnnotation, number)
	}
	if m.mode != hostPortMode {
		if number == 0 {
			number = contract.GossipPort
		}
		return number, nil
	}
	for draws := 0; m.tuning.gossipPort == 0 && draws < maxPortDraws && (number == 0 || m.usesPort(number)); draws++ {
		var err error
		if number, err = m.hostPort(); err != nil {
			return 0, refuse(noHostPort, "no host port could be found for the sidecar: %v", err)
		}
	}
	// A label copied from another pod would be out of date, and is ours to correct.
	m.addLabel(m.pod.Metadata, contract.HostPortLabel, strconv.Itoa(int(number)))
	return number, nil
}

func (m *mutation) usesPort(number int32) bool {
	for c := range m.spec.allContainers {
		if slices.ContainsFunc(c.Ports, func(p port) bool { return p.ContainerPort == number || p.HostPort == number }) {
			return true
		}
	}
	return false
}

// sidecarContainer is a native sidecar: it starts before the app and stops
// after it. A client agent leaves gracefully on SIGTERM. The -client flag wins
// over a client_addr in the pod's ConfigMap.
func (m *mutation) sidecarContainer() fragment {
	sidecar := corev1.Container{
		Name:            contract.SidecarContainer,
		Image:           m.values.AgentImage(),
		ImagePullPolicy: corev1.PullPolicy(m.values.Global.ImagePullPolicy),
		RestartPolicy:   new(corev1.ContainerRestartPolicyAlways),
		Command:         []string{"consul"},
		Args:            []string{"agent", configDirFlag, "-data-dir=" + contract.DataDir, localhostFlag},
		Resources:       m.resources(m.values.Sidecar.Resources, m.tuning.sidecarResources),
		SecurityContext: restricted(m.sidecarUser()),
		VolumeMounts: []corev1.VolumeMount{
			{Name: m.configVolume, MountPath: contract.ConfigDir, ReadOnly: true},
			{Name: contract.DataVolume, MountPath: contract.DataDir},
		},
		// The call needs no token and succeeds only once a server answers. The
		// kubelet cannot reach the pod's localhost, so it is not an HTTP probe.
		StartupProbe: &corev1.Probe{
			ProbeHandler:     corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"consul", "catalog", "datacenters"}}},
			PeriodSeconds:    2,
			TimeoutSeconds:   20,
			FailureThreshold: 150,
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if m.tuning.configMap != "" {
		// First, so that the operator's settings win.
		sidecar.Args = slices.Insert(sidecar.Args, 1, definitionsDirFlag)
		sidecar.VolumeMounts = append(sidecar.VolumeMounts, definitionsMount)
	}
	return encode(sidecar)
}

// sidecarUser borrows the pod's user where it has one, because a namespace
// that assigns users refuses any other.
func (m *mutation) sidecarUser() *int64 {
	if user := m.spec.SecurityContext.RunAsUser; user != nil && *user != 0 {
		return nil
	}
	if user := m.spec.Containers[0].SecurityContext.RunAsUser; user != nil && *user != 0 {
		return user
	}
	return new(int64(consulUser))
}
