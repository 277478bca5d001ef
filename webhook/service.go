package webhook

import (
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/legate-k8s/legate/internal/contract"
)

const servicePortAnnotation = contract.Prefix + "service-port"

// Consul's own limits on meta. The one on tags is ours.
const (
	maxMetaPairs = 64
	maxMetaValue = 512
	maxTagsText  = 4 << 10
)

var (
	serviceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]{0,254}[a-z0-9])?$`)
	metaKey     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)
)

// annotatedService is the service that a pod's annotations describe.
type annotatedService struct {
	contract.Service
	// port is a number, or the name of one of the pod's ports.
	port string
}

// ofService makes an annotation of a parser for one of the service's fields.
func ofService(parse func(s *annotatedService, value string) (want string)) annotation {
	return func(t *tuning, value string) string {
		if t.service == nil {
			t.service = new(annotatedService)
		}
		return parse(t.service, value)
	}
}

func parseServiceName(s *annotatedService, value string) string {
	if s.Name = strings.ToLower(value); !serviceName.MatchString(s.Name) {
		return "a name of letters, digits and dashes"
	}
	return ""
}

func parseServicePort(s *annotatedService, value string) string {
	if s.port = strings.ToLower(value); value == "" {
		return "a port's number or name"
	}
	return ""
}

func parseServiceTags(s *annotatedService, value string) string {
	if len(value) > maxTagsText {
		return "at most 4 KiB"
	}
	s.Tags = splitList(value)
	return ""
}

func parseServiceMeta(s *annotatedService, value string) string {
	s.Meta = map[string]string{}
	for _, pair := range splitList(value) {
		key, text, ok := strings.Cut(pair, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		if _, twice := s.Meta[key]; twice || !ok || !metaKey.MatchString(key) || strings.HasPrefix(key, "consul-") {
			return "key=value pairs, separated by commas, with distinct keys of letters, digits, dashes and underscores that do not start with consul-"
		}
		if s.Meta[key] = text; len(text) > maxMetaValue || len(s.Meta) > maxMetaPairs {
			return "at most 64 pairs, with values of at most 512 bytes"
		}
	}
	return ""
}

func parseCheckPath(s *annotatedService, value string) string {
	if _, err := url.ParseRequestURI(value); err != nil || !strings.HasPrefix(value, "/") || len(value) > maxMetaValue {
		return "a path to GET on the service's port, like /healthz"
	}
	s.CheckPath = value
	return ""
}

func parseCheckInterval(s *annotatedService, value string) string {
	interval, err := time.ParseDuration(strings.ToLower(value))
	if err != nil || interval < time.Second {
		return "a duration of at least a second, like 10s"
	}
	s.CheckInterval = interval.String()
	return ""
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (m *mutation) addService() *refusal {
	s := m.tuning.service
	if s == nil {
		return nil
	}
	if s.port != "" {
		if s.Port = m.spec.portNumber(s.port); s.Port == 0 {
			return refuse(badAnnotation, "annotation %s is %q: it must be a port from 1 to 65535, or the name of one of this pod's",
				servicePortAnnotation, clip(s.port))
		}
	}
	switch {
	case s.CheckPath != "" && s.Port == 0:
		return refuse(badAnnotation, "annotation %sservice-check needs %s too", contract.Prefix, servicePortAnnotation)
	case s.CheckPath == "" && s.CheckInterval != "":
		return refuse(badAnnotation, "annotation %[1]sservice-check-interval needs %[1]sservice-check too", contract.Prefix)
	case s.Name == "" && !m.login:
		return refuse(badAnnotation, "annotation %sservice-name is needed, because without a login no token names the service", contract.Prefix)
	}
	m.settings.Service = literal(string(encode(s.Service)))
	return nil
}

// portNumber returns 0 for what is neither a port nor the name of one.
func (s *podSpec) portNumber(text string) int32 {
	if number, ok := parsePort(text); ok {
		return number
	}
	for c := range s.allContainers {
		for _, p := range c.Ports {
			if p.Name == text {
				return p.ContainerPort
			}
		}
	}
	return 0
}
