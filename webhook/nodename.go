package webhook

import (
	"regexp"
	"slices"
	"strings"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// maxFlagText is more than any node name or port, and bounds the look-ups for one.
const maxFlagText = 256

var variableOrText = regexp.MustCompile(`\$\([^)]*\)|[^$]+|\$`)

// nameNode tells client-acl-init what the agent will be called, because the
// node's ID derives from that.
func (m *mutation) nameNode() {
	account := config.ServiceAccount{Namespace: m.namespace, Name: m.serviceAccount()}
	m.settings.NodeAgent = m.agent != nil && slices.Contains(m.values.AuthMethod.NodeAgents, account)
	if m.agent == nil {
		return
	}
	name, set := m.agent.value("node")
	if !set {
		return
	}
	m.settings.NodeName = m.inInitContainer(name)
	if m.login && !m.settings.NodeAgent {
		m.warn("%s sets -node, a name that its token may not write: remove the flag, or list service account %s/%s in authMethod.nodeAgents",
			m.agent.field(), account.Namespace, clip(account.Name))
	}
}

// inInitContainer rewrites text from the agent's command so that it has the
// same value in the init container. It returns "" if it cannot.
func (m *mutation) inInitContainer(text string) string {
	if len(text) > maxFlagText {
		return ""
	}
	var rewritten strings.Builder
	for _, piece := range variableOrText.FindAllString(text, -1) {
		if name, isVariable := strings.CutPrefix(piece, "$("); isVariable {
			if piece = m.variableInInitContainer(strings.TrimSuffix(name, ")")); piece == "" {
				return ""
			}
		} else {
			piece = literal(piece)
		}
		rewritten.WriteString(piece)
	}
	return rewritten.String()
}

func (m *mutation) variableInInitContainer(name string) string {
	variable := m.agent.variable(name)
	switch {
	case variable == nil && strings.EqualFold(name, "hostname") && m.mode == hostNetworkMode:
		return reference(contract.EnvNodeName)
	case variable == nil && strings.EqualFold(name, "hostname"):
		return reference(contract.EnvPodName)
	case variable == nil || len(variable.Value) > maxFlagText || strings.Contains(variable.Value, "$"):
		return ""
	case variable.ValueFrom == nil:
		return variable.Value
	}
	for _, field := range podFields {
		if field.path == variable.ValueFrom.FieldRef.FieldPath {
			return reference(field.variable)
		}
	}
	return ""
}
