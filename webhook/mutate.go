package webhook

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/suggest"
)

// placement is what the pod does not say about itself.
type placement struct {
	namespace string
	// workload is Kind/name, and known only offline.
	workload string
	// sidecars is the namespace's mode.
	sidecars bool
	// hostPort is asked only for a sidecar in host-port mode.
	hostPort func() (int32, error)
}

// mutation is the work on one pod.
type mutation struct {
	*Injector
	placement
	patch
	pod      *pod
	spec     *podSpec
	tuning   tuning
	warnings []string

	login bool
	// A pod has its own agent, or gets a sidecar, or has neither.
	agent   *agent
	sidecar bool
	// These are set for a pod that was injected without such a volume.
	lacksLoginDir   bool
	lacksClientCert bool

	settings           contract.Init
	mode               gossipMode
	gossipKey          secretKey
	configVolume       string
	sharesConfigVolume bool
}

// mutate decides on a pod. It appends the patch to buffer.
func (in *Injector) mutate(p *pod, at placement, buffer []byte) verdict {
	meta := cmp.Or(p.Metadata, &metadata{})
	if meta.Labels != nil && meta.Labels.Inject != nil {
		choices := []string{contract.InjectEnabled, contract.InjectSidecar, contract.InjectDisabled}
		switch label := strings.ToLower(*meta.Labels.Inject); label {
		case contract.InjectDisabled:
			return skip(optedOut)
		case contract.InjectEnabled, contract.InjectSidecar:
			at.sidecars = label == contract.InjectSidecar
		default:
			return refuse(badLabel, "label %s is %q: it must be one of %s. Did you mean %s?",
				contract.InjectLabel, clip(label), strings.Join(choices, ", "), suggest.Nearest(label, choices)).verdict()
		}
	}
	if _, mirror := meta.Annotations["kubernetes.io/config.mirror"]; mirror {
		return skip(mirrorPod)
	}
	if strings.EqualFold(cmp.Or(p.Spec.OS.Name, p.Spec.NodeSelector.OS), "windows") {
		return skip(windowsPod, "legate's image does not run on Windows, so this pod gets no Consul token")
	}
	if in.values.ServersOnly() && !in.exposes(meta, at) {
		return in.skipAllButServers(at)
	}

	m := mutation{Injector: in, placement: at, patch: patch{buffer}, pod: p, spec: &p.Spec}
	why, refusal := m.run(meta)
	if refusal != nil {
		return refusal.verdict()
	}
	if len(m.ops) == 0 {
		return skip(why, m.warnings...)
	}
	return verdict{outcome: injected, reason: why, patch: m.finish(), warnings: m.warnings}
}

func (m *mutation) run(meta *metadata) (_ reason, refusal *refusal) {
	if len(m.spec.Containers) == 0 {
		return "", refuse(badRequest, "spec.containers is empty: a pod needs at least one")
	}
	m.spec.locate()
	if m.tuning, refusal = parseAnnotations(meta.Annotations); refusal != nil {
		return "", refusal
	}
	if refusal := m.tuning.checkContainerNames(m.spec); refusal != nil {
		return "", refusal
	}
	ours, refusal := findInitContainer(m.spec)
	if refusal != nil {
		return "", refusal
	}
	switch exposed := m.exposes(meta, m.placement); {
	case ours != nil && ours.mountIndex(contract.AdvertiseDir) >= 0:
		return alreadyInjected, nil
	case ours != nil && exposed:
		return "", refuse(conflict, "%s was added before this server was exposed, and waits for no address: remove that container", ours.field())
	case ours != nil:
		return alreadyInjected, m.complete(ours)
	case exposed:
		return asServer, m.exposeServer(meta)
	}
	if m.agent, refusal = findAgent(m.spec, m.tuning.agentContainer); refusal != nil {
		return "", refusal
	}
	if m.agent != nil && m.agent.isServer() {
		m.warn("%s runs a Consul server, so legate leaves this pod alone", m.agent.field())
		return consulServer, nil
	}
	m.login = m.values.Global.ACLs.ManageSystemACLs && !m.tuning.noLogin
	m.sidecar = m.sidecars && m.agent == nil
	why, refusal := m.inject()
	if len(m.ops) == 0 {
		why = alreadyInjected
	}
	return why, refusal
}

// inject writes the patch for a pod that has no init container of ours.
func (m *mutation) inject() (reason, *refusal) {
	why := asWorkload
	m.settings = m.workloadSettings
	switch {
	case m.hasAgent():
		why, m.settings = asAgent, m.agentSettings
		prepare := m.loadConfig
		if m.sidecar {
			why, m.settings, prepare = asSidecar, m.sidecarSettings, m.checkRoomForSidecar
		}
		for _, step := range []func() *refusal{prepare, m.chooseConfigVolume, m.exposeGossip, m.addDefinitions} {
			if refusal := step(); refusal != nil {
				return why, refusal
			}
		}
		m.nameNode()
	case m.tuning.definesAnything():
		return why, refuse(badAnnotation, "the annotations %s, %s and %sservice-* are for an agent in the pod, and this pod has none: label it %s=%s",
			extraConfigAnnotation, configMapAnnotation, contract.Prefix, contract.InjectLabel, contract.InjectSidecar)
	case m.tuning.gossipMode != "" || m.tuning.gossipPort != 0:
		m.warn("the gossip annotations have no effect, because this pod runs no Consul agent: name one in %s", agentContainerAnnotation)
	}
	if m.login && strings.Contains(m.serviceAccount(), ".") {
		m.warn("service account %s has a dot in its name, so Consul gives this pod no service identity", clip(m.serviceAccount()))
	}
	m.checkDNS()

	if refusal := m.connectApps(nil); refusal != nil || !m.hasAgent() && !m.hasLoginDir() {
		return why, refusal
	}
	if refusal := m.addVolumes(); refusal != nil {
		return why, refusal
	}
	m.addPullSecrets()
	// First, so that the app's init containers have the token, and so that the
	// login comes before a mesh redirects traffic to a proxy that is not running.
	added := []fragment{m.initContainer()}
	if m.sidecar {
		added = append(added, m.sidecarContainer())
	}
	m.prepend("/spec/initContainers", m.spec.InitContainers != nil, added...)
	return why, nil
}

// complete connects the containers that another webhook added after our first
// pass. The rest was settled then, and is read back from the pod.
func (m *mutation) complete(ours *container) *refusal {
	m.lacksLoginDir = m.spec.volumeIndex(contract.LoginVolume) < 0
	m.lacksClientCert = m.spec.volumeIndex(contract.ClientCertVolume) < 0
	m.login = !m.lacksLoginDir && m.spec.volumeIndex(contract.BearerVolume) >= 0
	if ours.mountIndex(contract.ConfigDir) >= 0 {
		m.sidecar = slices.ContainsFunc(m.spec.InitContainers, func(c *container) bool {
			return c.Name == contract.SidecarContainer && slices.Contains(c.Args, localhostFlag)
		})
		if !m.sidecar {
			m.agent = &agent{}
		}
	} else if m.sidecars {
		m.warn("this pod was injected before, without a sidecar: remove its %s container to get one", contract.InitContainer)
	}
	return m.connectApps(ours)
}

func (m *mutation) hasAgent() bool { return m.agent != nil || m.sidecar }

// hasLoginDir reports whether apps get any file: the token, a CA or a client certificate.
func (m *mutation) hasLoginDir() bool {
	return !m.lacksLoginDir && (m.login || m.endpoint().needsCA || m.endpoint().needsClientCert)
}

func (m *mutation) serviceAccount() string {
	return cmp.Or(m.spec.ServiceAccountName, m.spec.ServiceAccount, "default")
}

func (m *mutation) warn(format string, args ...any) {
	m.warnings = append(m.warnings, fmt.Sprintf(format, args...))
}
