package initcontainer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/contract"
)

// serviceDefinition carries its own token, so that the agent needs no default one.
type serviceDefinition struct {
	Name    string            `json:"name"`
	Address string            `json:"address,omitempty"`
	Port    int32             `json:"port,omitempty"`
	Tags    []string          `json:"tags,omitempty"`
	Meta    map[string]string `json:"meta,omitempty"`
	Token   string            `json:"token,omitempty"`
	Checks  []httpCheck       `json:"checks,omitempty"`
}

type httpCheck struct {
	Name     string `json:"name"`
	HTTP     string `json:"http"`
	Interval string `json:"interval"`
}

func (s *settings) readService() error {
	if s.Service == "" {
		return nil
	}
	s.service = new(contract.Service)
	if err := json.Unmarshal([]byte(s.Service), s.service); err != nil {
		return fmt.Errorf("-service must be a JSON object: %w", err)
	}
	if s.service.Name == "" && s.AuthMethod == "" {
		return errors.New("-service needs a name, because without a login no token names it")
	}
	return nil
}

// nameService takes the name that the token may register, which depends on an
// annotation of the namespace that the webhook does not see. An agent that is
// refused its service would only say so in its log.
func (s *session) nameService(token *api.ACLToken) error {
	if s.service == nil {
		return nil
	}
	var allowed []string
	for _, identity := range token.ServiceIdentities {
		allowed = append(allowed, identity.ServiceName)
	}
	furtherRights := len(token.Policies) > 0 ||
		slices.ContainsFunc(token.Roles, func(role *api.ACLTokenRoleLink) bool { return role.Name != s.lastRole() })
	switch name := s.service.Name; {
	case name == "" && len(allowed) > 0:
		s.service.Name = allowed[0]
	case name == "":
		return fmt.Errorf("the token has no service identity to name the service: use a service account without a dot in its name, or set the annotation %sservice-name",
			contract.Prefix)
	case !slices.Contains(allowed, name) && !furtherRights:
		return fmt.Errorf("the annotation %sservice-name is %q, but this pod's token may register only %q: remove the annotation, or have the namespace's operator set %s or %s",
			contract.Prefix, name, strings.Join(allowed, ", "), contract.BareServiceNamesAnnotation, contract.RolesAnnotation)
	}
	return nil
}

func (s *session) services() []serviceDefinition {
	if s.service == nil {
		return nil
	}
	service := serviceDefinition{
		Name: s.service.Name, Address: s.pod.ip, Port: s.service.Port, Tags: s.service.Tags, Meta: s.service.Meta, Token: s.token,
	}
	if path := s.service.CheckPath; path != "" {
		address := net.JoinHostPort(cmp.Or(s.pod.ip, "127.0.0.1"), strconv.Itoa(int(service.Port)))
		service.Checks = []httpCheck{{Name: "HTTP " + path, HTTP: "http://" + address + path, Interval: cmp.Or(s.service.CheckInterval, "10s")}}
	}
	return []serviceDefinition{service}
}
