package authmethod

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/config"
)

// method names one of this cluster's auth methods.
type method struct{ name, kind string }

// field returns how a selector names the service account's "name" or "namespace".
func (m method) field(name string) string {
	if m.kind == config.MethodJWT {
		return "value." + name
	}
	return "serviceaccount." + name
}

// Only names that Kubernetes has validated go into a selector: they have no
// quote or backslash, and a namespace has nothing that a pattern would interpret.
// Consul parses every selector at every login, so they are kept flat and short.

func (m method) inNamespace(namespace string) string {
	return fmt.Sprintf("%s == %q", m.field("namespace"), namespace)
}

func (m method) isAccount(namespace, name string) string {
	return fmt.Sprintf("%s and %s == %q", m.inNamespace(namespace), m.field("name"), name)
}

// bindings returns a method's rules in the order that they must be created: a
// pod takes the last of its rules as the sign that it has all of them.
// reserved holds the namespaces whose service names no other may claim.
func (o owner) bindings(m method, agents []config.ServiceAccount, grants []grant, reserved []string) []*api.ACLBindingRule {
	var rules []*api.ACLBindingRule
	bind := func(purpose, selector string, kind api.BindingRuleBindType, name string) {
		rules = append(rules, &api.ACLBindingRule{
			AuthMethod: m.name, Description: o.describe("Kept by server-acl-init", purpose),
			Selector: selector, BindType: kind, BindName: name,
		})
	}
	for _, agent := range agents {
		account, selector := agent.Namespace+"/"+agent.Name, m.isAccount(agent.Namespace, agent.Name)
		bind("agent/"+account, selector, api.BindingRuleBindTypeRole, agentRoleName(o.cluster, agent))
		bind(purposeClient+account, selector, api.BindingRuleBindTypeRole, o.cluster.ClientRole())
	}
	for _, granted := range grants {
		namespace := granted.namespace
		if selector, name := m.serviceIdentity(granted, reserved); name != "" {
			bind("service/"+namespace, selector, api.BindingRuleBindTypeService, name)
		}
		for _, role := range granted.roles {
			bind("role/"+namespace+"/"+role, m.inNamespace(namespace), api.BindingRuleBindTypeRole, role)
		}
		bind(purposeNamespace+namespace, m.inNamespace(namespace), api.BindingRuleBindTypeRole, o.cluster.NamespaceRole(namespace))
	}
	return rules
}

// Prefixes of the purposes of the rules that complete a grant.
const (
	purposeClient    = "client/"
	purposeNamespace = "namespace/"
)

const (
	// identityName is what Consul allows; any other name would fail the whole
	// login. It also keeps out the capitals that a service account's
	// service-name annotation can bring, which Consul folds after selecting.
	identityName = `^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$`
	// proxySuffix ends the second name that every service identity may write.
	proxySuffix = "sidecar-proxy"
)

// serviceIdentity returns an empty name if the namespace can have no identity.
func (m method) serviceIdentity(granted grant, reserved []string) (selector, name string) {
	account := m.field("name")
	selector = fmt.Sprintf("%s and %s matches %q", m.inNamespace(granted.namespace), account, identityName)
	name = "${" + account + "}"
	if granted.bareNames {
		return fmt.Sprintf(`%s and %s != "consul"`, selector, account), name
	}
	suffix := "-" + granted.namespace
	if strings.HasSuffix(suffix, "-"+proxySuffix) {
		return "", ""
	}
	// web-shop in dev would be web-shop-dev, which is web in shop-dev.
	var endings []string
	for _, other := range slices.Concat(reserved, []string{proxySuffix}) {
		if ending, ok := strings.CutSuffix(other, suffix); ok {
			endings = append(endings, ending)
		}
	}
	if len(endings) > 0 {
		slices.Sort(endings)
		selector += fmt.Sprintf(` and %s not matches "-(%s)$"`, account, strings.Join(slices.Compact(endings), "|"))
	}
	return selector, name + suffix
}
