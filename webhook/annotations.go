package webhook

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/suggest"
)

// Annotations that messages refer to.
const (
	loginAnnotation           = contract.Prefix + "login"
	agentContainerAnnotation  = contract.Prefix + "agent-container"
	gossipModeAnnotation      = contract.Prefix + "gossip-mode"
	gossipPortAnnotation      = contract.Prefix + "gossip-port"
	gossipKeySecretAnnotation = contract.Prefix + "gossip-key-secret" //nolint:gosec // A name.
	tokenContainersAnnotation = contract.Prefix + "token-containers"  //nolint:gosec // A name.
)

// noAgent, as the agent's container, turns the search for one off.
const noAgent = "none"

// tuning is a pod's annotations, parsed. Zero values mean the operator's defaults.
type tuning struct {
	noLogin          bool
	agentContainer   string
	gossipMode       gossipMode
	gossipPort       int32
	gossipKey        secretKey
	tokenContainers  map[string]bool
	initResources    corev1.ResourceList
	sidecarResources corev1.ResourceList
	extraConfig      config.AgentConfig
	configMap        string
	service          *annotatedService
}

type secretKey struct{ name, key string }

// An annotation parses its value into a tuning, or says what it should have been.
type annotation func(t *tuning, value string) (want string)

var annotations = map[string]annotation{
	loginAnnotation:           parseLogin,
	agentContainerAnnotation:  parseAgentContainer,
	gossipModeAnnotation:      parseGossipMode,
	gossipPortAnnotation:      parseGossipPort,
	gossipKeySecretAnnotation: parseGossipKeySecret,
	tokenContainersAnnotation: parseTokenContainers,
	extraConfigAnnotation:     parseExtraConfig,
	configMapAnnotation:       parseConfigMap,

	contract.AdvertiseAnnotation:   fromController,
	contract.AdvertiseIPAnnotation: fromController,

	servicePortAnnotation:                      ofService(parseServicePort),
	contract.Prefix + "service-name":           ofService(parseServiceName),
	contract.Prefix + "service-tags":           ofService(parseServiceTags),
	contract.Prefix + "service-meta":           ofService(parseServiceMeta),
	contract.Prefix + "service-check":          ofService(parseCheckPath),
	contract.Prefix + "service-check-interval": ofService(parseCheckInterval),

	contract.Prefix + "init-cpu":       func(t *tuning, v string) string { return parseAmount(&t.initResources, corev1.ResourceCPU, v) },
	contract.Prefix + "init-memory":    func(t *tuning, v string) string { return parseAmount(&t.initResources, corev1.ResourceMemory, v) },
	contract.Prefix + "sidecar-cpu":    func(t *tuning, v string) string { return parseAmount(&t.sidecarResources, corev1.ResourceCPU, v) },
	contract.Prefix + "sidecar-memory": func(t *tuning, v string) string { return parseAmount(&t.sidecarResources, corev1.ResourceMemory, v) },
}

// misplaced holds names that are right, but not as a pod's annotation.
var misplaced = map[string]string{
	contract.InjectLabel:                "a label: move it to metadata.labels",
	contract.BareServiceNamesAnnotation: "for a namespace: move it there",
	contract.RolesAnnotation:            "for a namespace: move it there",
	contract.AgentsAnnotation:           "for a namespace: move it there",
}

func parseAnnotations(all map[string]string) (tuning, *refusal) {
	var ours []string
	for name := range all {
		if len(name) >= len(contract.Prefix) && strings.EqualFold(name[:len(contract.Prefix)], contract.Prefix) {
			ours = append(ours, name)
		}
	}
	slices.Sort(ours) // The same pod always gets the same message.

	var t tuning
	for _, name := range ours {
		if place, ok := misplaced[name]; ok {
			return t, refuse(badAnnotation, "annotation %s is %s", name, place)
		}
		parse, known := annotations[name]
		if !known {
			return t, refuse(badAnnotation, "annotation %s is unknown. Did you mean %s?",
				clip(name), suggest.Nearest(name, slices.Sorted(maps.Keys(annotations))))
		}
		if want := parse(&t, strings.TrimSpace(all[name])); want != "" {
			return t, refuse(badAnnotation, "annotation %s is %q: it must be %s", name, clip(all[name]), want)
		}
	}
	return t, nil
}

func parseLogin(t *tuning, value string) string {
	if t.noLogin = strings.EqualFold(value, "false"); !t.noLogin && !strings.EqualFold(value, "true") {
		return `"true" or "false"`
	}
	return ""
}

func parseAgentContainer(t *tuning, value string) string {
	if t.agentContainer = strings.ToLower(value); value == "" {
		return `a container's name, or "none"`
	}
	return ""
}

func parseGossipMode(t *tuning, value string) string {
	modes := []string{string(hostPortMode), string(hostNetworkMode), string(podIPMode)}
	nearest := suggest.Nearest(value, modes)
	if !strings.EqualFold(value, nearest) {
		return "one of " + strings.Join(modes, ", ") + ". Did you mean " + nearest + "?"
	}
	t.gossipMode = gossipMode(nearest)
	return ""
}

func parseGossipPort(t *tuning, value string) string {
	var ok bool
	if t.gossipPort, ok = parsePort(value); !ok {
		return "a port from 1 to 65535"
	}
	return ""
}

func parsePort(text string) (int32, bool) {
	number, err := strconv.ParseUint(text, 10, 16)
	return int32(number), err == nil && number > 0
}

func parseGossipKeySecret(t *tuning, value string) string {
	name, key, hasKey := strings.Cut(value, "/")
	if !hasKey {
		key = "key"
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(validation.IsConfigMapKey(key)) > 0 {
		return "a Secret in the pod's namespace, as NAME or NAME/KEY"
	}
	t.gossipKey = secretKey{name, key}
	return ""
}

func parseTokenContainers(t *tuning, value string) string {
	t.tokenContainers = map[string]bool{}
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(value), ",", " ")) {
		t.tokenContainers[name] = true
	}
	if len(t.tokenContainers) == 0 {
		return "containers' names, separated by commas"
	}
	return ""
}

// parseExtraConfig leaves the checks to checkExtraConfig, which knows the operator's
// policy and never quotes a value that may hold a secret.
func parseExtraConfig(t *tuning, value string) string {
	t.extraConfig = config.AgentConfig(value)
	return ""
}

func parseConfigMap(t *tuning, value string) string {
	if t.configMap = strings.ToLower(value); len(validation.IsDNS1123Subdomain(t.configMap)) > 0 {
		return "the name of a ConfigMap in the pod's namespace"
	}
	return ""
}

func parseAmount(list *corev1.ResourceList, name corev1.ResourceName, value string) string {
	amount, err := config.ParseQuantity(value)
	if err != nil || amount.Sign() <= 0 {
		return "a quantity above zero, like 100m for CPU or 64Mi for memory"
	}
	// 64m is a valid quantity, and a sixteenth of a byte.
	if name == corev1.ResourceMemory && amount.CmpInt64(1<<20) < 0 {
		return "at least 1Mi, written like 64Mi"
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = amount
	return ""
}

// checkContainerNames refuses an annotation that names a container which the pod lacks.
func (t *tuning) checkContainerNames(spec *podSpec) *refusal {
	if t.agentContainer == "" && t.tokenContainers == nil {
		return nil
	}
	present := map[string]bool{}
	for c := range spec.allContainers {
		present[c.Name] = true
	}
	absent := func(annotation, name string) *refusal {
		return refuse(badAnnotation, "annotation %s names %q, which is not a container of this pod. Did you mean %s?",
			annotation, clip(name), clip(suggest.Nearest(name, slices.Sorted(maps.Keys(present)))))
	}
	if name := t.agentContainer; name != "" && name != noAgent && !present[name] {
		return absent(agentContainerAnnotation, name)
	}
	for _, name := range slices.Sorted(maps.Keys(t.tokenContainers)) {
		if !present[name] {
			return absent(tokenContainersAnnotation, name)
		}
	}
	return nil
}
