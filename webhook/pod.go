package webhook

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// pod holds the fields that the decision reads. A nil list or pointer is absent
// or null in the original, and must be created before it is added to.
type pod struct {
	Metadata *metadata `json:"metadata"`
	Spec     podSpec   `json:"spec"`
}

type metadata struct {
	Name         string            `json:"name"`
	GenerateName string            `json:"generateName"`
	Labels       *labels           `json:"labels"`
	Annotations  map[string]string `json:"annotations"`

	ManagedFields unread `json:"managedFields"`
}

type labels struct {
	Inject *string `json:"legate.consul/inject"`
}

type podSpec struct {
	InitContainers     containers      `json:"initContainers"`
	Containers         containers      `json:"containers"`
	Volumes            []volume        `json:"volumes"`
	ImagePullSecrets   []named         `json:"imagePullSecrets"`
	ServiceAccountName string          `json:"serviceAccountName"`
	ServiceAccount     string          `json:"serviceAccount"`
	HostNetwork        *bool           `json:"hostNetwork"`
	DNSPolicy          string          `json:"dnsPolicy"`
	SecurityContext    securityContext `json:"securityContext"`
	Resources          podResources    `json:"resources"`
	OS                 named           `json:"os"`
	NodeSelector       nodeSelector    `json:"nodeSelector"`
}

// podResources is the amounts for the pod as a whole.
type podResources struct {
	Requests map[string]unread `json:"requests"`
	Limits   map[string]unread `json:"limits"`
}

func (r podResources) areSet() bool { return len(r.Requests)+len(r.Limits) > 0 }

type named struct {
	Name string `json:"name"`
}

type nodeSelector struct {
	OS string `json:"kubernetes.io/os"`
}

type securityContext struct {
	RunAsUser *int64 `json:"runAsUser"`
}

type volume struct {
	Name     string    `json:"name"`
	EmptyDir *struct{} `json:"emptyDir"`
}

type container struct {
	Name            string          `json:"name"`
	Image           string          `json:"image"`
	Command         []string        `json:"command"`
	Args            []string        `json:"args"`
	Env             []envVar        `json:"env"`
	Ports           []port          `json:"ports"`
	VolumeMounts    []volumeMount   `json:"volumeMounts"`
	RestartPolicy   string          `json:"restartPolicy"`
	SecurityContext securityContext `json:"securityContext"`

	// Where the container is in the pod.
	list  string
	index int
}

type envVar struct {
	Name      string     `json:"name"`
	Value     string     `json:"value"`
	ValueFrom *envSource `json:"valueFrom"`
}

type envSource struct {
	FieldRef struct {
		FieldPath string `json:"fieldPath"`
	} `json:"fieldRef"`
}

type port struct {
	Name          string `json:"name"`
	ContainerPort int32  `json:"containerPort"`
	HostPort      int32  `json:"hostPort"`
	Protocol      string `json:"protocol"`
}

type volumeMount struct {
	Name        string `json:"name"`
	MountPath   string `json:"mountPath"`
	SubPath     string `json:"subPath"`
	SubPathExpr string `json:"subPathExpr"`
}

// The two lists of containers.
const (
	initList    = "initContainers"
	regularList = "containers"
)

// locate tells each container where it is.
func (s *podSpec) locate() {
	for i, c := range s.InitContainers {
		c.list, c.index = initList, i
	}
	for i, c := range s.Containers {
		c.list, c.index = regularList, i
	}
}

// allContainers yields them in the order that they start.
func (s *podSpec) allContainers(yield func(*container) bool) {
	for _, list := range [...]containers{s.InitContainers, s.Containers} {
		for _, c := range list {
			if !yield(c) {
				return
			}
		}
	}
}

func (s *podSpec) onHostNetwork() bool { return s.HostNetwork != nil && *s.HostNetwork }

// pointer is the JSON Pointer of one of the container's fields.
func (c *container) pointer(field string) string {
	return "/spec/" + c.list + "/" + strconv.Itoa(c.index) + "/" + field
}

// field is the container's name in a message.
func (c *container) field() string { return fmt.Sprintf("spec.%s[%d]", c.list, c.index) }

// keepsRunning is true of regular containers and native sidecars.
func (c *container) keepsRunning() bool { return c.list == regularList || c.RestartPolicy == "Always" }

// variable returns the last definition of name, which is the one that counts.
func (c *container) variable(name string) *envVar {
	for i := range slices.Backward(c.Env) {
		if c.Env[i].Name == name {
			return &c.Env[i]
		}
	}
	return nil
}

// maxContainers bounds each list. Three bytes of request can stand for a
// container, which costs hundreds to hold and to patch.
const maxContainers = 10_000

type containers []*container

func (list *containers) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	start, err := decoder.ReadToken()
	if err != nil || start.Kind() == 'n' {
		return err
	}
	if start.Kind() != '[' {
		return errNotList
	}
	*list = containers{}
	for decoder.PeekKind() != ']' {
		if len(*list) == maxContainers {
			return errTooManyContainers
		}
		next := new(container)
		if err := json.UnmarshalDecode(decoder, next); err != nil {
			return err
		}
		*list = append(*list, next)
	}
	_, err = decoder.ReadToken()
	return err
}

// unread passes over a large field in one piece, which is quicker than the
// token-by-token skip that an undeclared field gets.
type unread struct{}

func (*unread) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	_, err := decoder.ReadValue()
	return err
}
