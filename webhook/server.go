package webhook

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

const (
	asServer reason = "server"
	// notAServer is for any other pod, in an install that only exposes servers.
	notAServer reason = "not-a-server"
)

// serverAnnotations are those that mean something on an exposed server.
var serverAnnotations = []string{
	agentContainerAnnotation, contract.Prefix + "init-cpu", contract.Prefix + "init-memory",
	contract.AdvertiseAnnotation, contract.AdvertiseIPAnnotation,
}

// fromController accepts an annotation that a restored pod may carry. The controller replaces it.
func fromController(*tuning, string) string { return "" }

var (
	advertiseMount  = corev1.VolumeMount{Name: contract.AdvertiseVolume, MountPath: contract.AdvertiseDir, ReadOnly: true}
	advertiseVolume = encode(corev1.Volume{Name: contract.AdvertiseVolume, VolumeSource: corev1.VolumeSource{
		DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{
			Path:     path.Base(contract.AdvertiseFile),
			FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: annotationPath(contract.AdvertiseAnnotation)},
		}}},
	}})
)

func annotationPath(name string) string { return "metadata.annotations['" + name + "']" }

// exposes reports whether a pod, or offline its template, is of the operator's
// StatefulSet. No annotation can ask for that, since a balancer opens the cluster and costs money.
func (in *Injector) exposes(meta *metadata, at placement) bool {
	expose := &in.values.Expose
	if !expose.Enabled || at.namespace != expose.Namespace {
		return false
	}
	_, ok := contract.Ordinal(expose.StatefulSet, meta.Name)
	return ok || at.workload == "StatefulSet/"+expose.StatefulSet
}

// skipAllButServers explains itself offline, where a wrong name would otherwise pass in silence.
func (in *Injector) skipAllButServers(at placement) verdict {
	if !strings.HasPrefix(at.workload, "StatefulSet/") {
		return skip(notAServer)
	}
	expose := &in.values.Expose
	return skip(notAServer, "it is left alone: expose.namespace and expose.statefulSet name "+expose.Namespace+"/"+expose.StatefulSet)
}

// exposeServer writes the patch for a server that has no init container of ours.
func (m *mutation) exposeServer(meta *metadata) (refusal *refusal) {
	for _, name := range slices.Sorted(maps.Keys(meta.Annotations)) {
		if strings.HasPrefix(name, contract.Prefix) && !slices.Contains(serverAnnotations, name) {
			return refuse(badAnnotation, "annotation %s is not for an exposed server, which does not log in and takes its ports from expose.ports: remove it", name)
		}
	}
	if m.agent, refusal = findAgent(m.spec, m.tuning.agentContainer); refusal != nil {
		return refusal
	}
	if m.agent == nil || m.agent.launch == imageDefault {
		return refuse(conflict, "expose.statefulSet names this pod's StatefulSet, but no container runs \"consul agent\": name the server's in the annotation %s",
			agentContainerAnnotation)
	}
	if refusal := m.passAddress(); refusal != nil {
		return refusal
	}
	if refusal := m.openServerPorts(); refusal != nil {
		return refusal
	}
	if refusal := m.addServerVolumes(); refusal != nil {
		return refusal
	}
	m.addPullSecrets()
	m.prepend("/spec/initContainers", m.spec.InitContainers != nil, m.serverInitContainer())
	return nil
}

// advertiseVariable is what consul-k8s's StatefulSet passes to -advertise.
const advertiseVariable = "ADVERTISE_IP"

// passAddress makes sure that the server advertises what the controller chooses.
func (m *mutation) passAddress() *refusal {
	a, expose := m.agent, &m.values.Expose
	text, set := a.value("advertise")
	bind, _ := a.value("bind")
	byVariable := expose.LAN() && set && text == reference(advertiseVariable) && bind != text
	if refusal := m.checkServerAddresses(byVariable); refusal != nil {
		return refusal
	}
	if byVariable {
		// The last definition counts, and the kubelet reads it after the init container has seen the annotation.
		m.extend(a.pointer("env"), a.Env != nil, encode(fromField(advertiseVariable, annotationPath(contract.AdvertiseIPAnnotation))))
	}
	if a.launch != inShell || a.loadsDir(contract.ConfigDir) {
		return m.loadConfig()
	}
	// The WAN address follows the LAN's, and the ports stay as they are.
	if byVariable && expose.WAN() && expose.Type != config.ExposeByNodePort {
		return nil
	}
	return refuse(configNotLoaded, "%s.command starts Consul inside a shell, which would never load the server's address: add %s after \"consul agent\". "+
		"Without that, only -advertise=\"${%s}\" works, with expose.pool: both and no node ports", a.field(), configDirFlag, advertiseVariable)
}

func (m *mutation) addServerVolumes() *refusal {
	if refusal := m.chooseConfigVolume(); refusal != nil {
		return refusal
	}
	names, added := []string{contract.AdvertiseVolume}, []fragment{advertiseVolume}
	if !m.sharesConfigVolume {
		names, added = append(names, contract.ConfigVolume), append(added, configVolume)
		m.extend(m.agent.pointer("volumeMounts"), m.agent.VolumeMounts != nil, configMount)
	}
	for _, name := range names {
		if i := m.spec.volumeIndex(name); i >= 0 {
			return refuse(conflict, "spec.volumes[%d].name is %s, which legate needs for a volume of its own: rename it", i, name)
		}
	}
	m.extend("/spec/volumes", m.spec.Volumes != nil, added...)
	return nil
}

func (m *mutation) serverInitContainer() fragment {
	container := m.bareInitContainer()
	container.VolumeMounts = []corev1.VolumeMount{advertiseMount, {Name: m.configVolume, MountPath: contract.ConfigDir}}
	container.Args = contract.Init{
		AdvertiseFile: contract.AdvertiseFile,
		ConfigDir:     contract.ConfigDir,
		Timeout:       m.values.Init.Timeout,
		LogLevel:      m.values.Global.LogLevel,
		LogJSON:       m.values.Global.LogJSON,
	}.Args()
	return encode(container)
}
