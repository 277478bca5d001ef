package state

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/net/http/httpguts"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

// maxChecks lets one transaction replace all of a service's checks.
const maxChecks = 32

// For a check that sets none.
const (
	DefaultInterval = 10 * time.Second
	DefaultTimeout  = 5 * time.Second
)

var defaultWeights = api.AgentWeights{Passing: 1, Warning: 1}

type service struct {
	node string
	*api.AgentService
	checks api.HealthChecks
}

// Consul finds nodes, services and checks in any letter case.
func (s *service) ref() ref { return ref{kind: kindService, id: strings.ToLower(s.node + "/" + s.ID)} }

// fields leaves out a check's status and output, which are its runner's.
func (s *service) fields() (f fields) {
	f.text("name", s.Service)
	f.text("address", s.Address)
	f.number("port", s.Port)
	f.list("tags", s.Tags)
	f.pairs("meta", s.Meta)
	f.text("kind", string(s.Kind))
	f.flag("enableTagOverride", s.EnableTagOverride)
	if s.Weights != defaultWeights {
		f.text("weights", fmt.Sprintf("%d passing, %d warning", s.Weights.Passing, s.Weights.Warning))
	}
	for _, check := range s.checks {
		addCheck(&f, "checks["+strings.TrimPrefix(strings.ToLower(check.CheckID), checkID(s.ID, ""))+"].", check)
	}
	return f
}

func checkID(serviceID, name string) string {
	return strings.ToLower("service:" + serviceID + ":" + name)
}

func addCheck(f *fields, at string, check *api.HealthCheck) {
	definition := &check.Definition
	f.text(at+"name", check.Name)
	f.text(at+"notes", check.Notes)
	// A URL's user and query may hold credentials.
	if strings.ContainsAny(definition.HTTP, "@?") {
		f.secret(at+"http", definition.HTTP)
	} else {
		f.text(at+"http", definition.HTTP)
	}
	f.text(at+"tcp", definition.TCP)
	f.text(at+"interval", definition.IntervalDuration.String())
	f.text(at+"timeout", definition.TimeoutDuration.String())
	f.text(at+"method", definition.Method)
	for _, name := range slices.Sorted(maps.Keys(definition.Header)) {
		f.secret(at+"header."+name, formatList(definition.Header[name]))
	}
	f.secret(at+"body", definition.Body)
	f.text(at+"tlsServerName", definition.TLSServerName)
	f.flag(at+"tlsSkipVerify", definition.TLSSkipVerify)
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,252})$`)

func isHost(text string) bool {
	if address, err := netip.ParseAddr(text); err == nil {
		return !address.IsUnspecified()
	}
	// Digits and dots that are no IP address are a mistyped one.
	return hostName.MatchString(text) && strings.Trim(text, "0123456789.") != ""
}

func (d *Document) compileService(spec *v1alpha1.ExternalServiceSpec) *service {
	s := &service{AgentService: &api.AgentService{
		Service: d.nameOr("spec.name", spec.Name, catalogName), ID: d.nameOr("spec.id", spec.ID, catalogName),
		Address: spec.Address, Port: int(spec.Port), Tags: spec.Tags, Meta: spec.Meta, Weights: defaultWeights,
	}}
	if s.node = cmp.Or(spec.Node, "external-"+s.ID); spec.Node != "" {
		d.checkName("spec.node", spec.Node, catalogName)
	}
	if strings.EqualFold(s.Service, "consul") || strings.EqualFold(s.ID, "consul") {
		d.fault("spec.name", "is consul, which is the servers' own service: choose another name and ID")
	}
	if !isHost(spec.Address) {
		d.fault("spec.address", "is %q: give an IP address or a DNS name, without a scheme or a port", spec.Address)
	}
	if spec.Port < 0 || spec.Port > 65535 {
		d.fault("spec.port", "is %d: use a port up to 65535", spec.Port)
	}
	if slices.Contains(spec.Tags, "") {
		d.fault("spec.tags", "has an empty tag: remove it")
	}
	d.checkMeta("spec.meta", spec.Meta)
	for _, name := range slices.Sorted(maps.Keys(spec.Meta)) {
		if strings.HasPrefix(name, "consul-") {
			d.fault("spec.meta."+name, "starts with consul-, which is Consul's own")
		}
	}
	if len(spec.Checks) > maxChecks {
		d.fault("spec.checks", "has %d checks: keep to %d", len(spec.Checks), maxChecks)
	}
	for i := range spec.Checks {
		path := fmt.Sprintf("spec.checks[%d]", i)
		check := d.compileCheck(path, &spec.Checks[i], s)
		if findCheck(s.checks, check.CheckID) != nil {
			d.fault(path+".name", "is given twice: rename one")
		}
		s.checks = append(s.checks, check)
	}
	return s
}

func findCheck(checks api.HealthChecks, id string) *api.HealthCheck {
	if i := slices.IndexFunc(checks, func(check *api.HealthCheck) bool { return strings.EqualFold(check.CheckID, id) }); i >= 0 {
		return checks[i]
	}
	return nil
}

func (d *Document) compileCheck(path string, spec *v1alpha1.Check, s *service) *api.HealthCheck {
	if strings.TrimSpace(spec.Name) == "" {
		d.fault(path+".name", "is missing")
	}
	status := cmp.Or(spec.InitialStatus, api.HealthPassing)
	if !slices.Contains([]string{api.HealthPassing, api.HealthWarning, api.HealthCritical}, status) {
		d.fault(path+".initialStatus", "is %q: use passing, warning or critical", status)
	}
	switch {
	case (spec.HTTP == "") == (spec.TCP == ""):
		d.fault(path, "needs exactly one of http and tcp")
	case spec.HTTP != "":
		d.checkHTTP(path, spec)
	case spec.Method != "" || len(spec.Header) > 0 || spec.Body != "" || spec.TLSServerName != "" || spec.TLSSkipVerify:
		d.fault(path, "is a tcp check: method, header, body and the TLS fields are for http")
	default:
		host, port, _ := net.SplitHostPort(spec.TCP)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !isHost(host) {
			d.fault(path+".tcp", "is %q: give host:port", spec.TCP)
		}
	}
	return &api.HealthCheck{
		Node: s.node, CheckID: checkID(s.ID, spec.Name), Name: spec.Name, Status: status, ServiceID: s.ID, ServiceName: s.Service,
		Definition: api.HealthCheckDefinition{
			HTTP: spec.HTTP, TCP: spec.TCP, Method: spec.Method, Header: spec.Header, Body: spec.Body,
			TLSServerName: spec.TLSServerName, TLSSkipVerify: spec.TLSSkipVerify,
			IntervalDuration: d.duration(path+".interval", spec.Interval, DefaultInterval, time.Second),
			TimeoutDuration:  d.duration(path+".timeout", spec.Timeout, DefaultTimeout, time.Millisecond),
		},
	}
}

func (d *Document) checkHTTP(path string, spec *v1alpha1.Check) {
	if parsed, err := url.Parse(spec.HTTP); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || !isHost(parsed.Hostname()) {
		d.fault(path+".http", "must be a URL that starts with http:// or https://")
	}
	if method := cmp.Or(spec.Method, http.MethodGet); !httpguts.ValidHeaderFieldName(method) || method != strings.ToUpper(method) {
		d.fault(path+".method", "is %q: use a method in capitals, like GET", method)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Header)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(spec.Header[name], "")) {
			d.fault(path+".header", "has %q, whose name or value HTTP does not allow", name)
		}
	}
}
