package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/contract"
)

// ConsulK8s stands in for the Job with which consul-k8s registers a cluster.
type ConsulK8s struct {
	Name                        contract.Cluster
	Host, CACert, ReviewerToken string
	// Policy must exist. consul-k8s gives every cluster's client role the same one.
	Policy string
}

// Register writes the method and the rule, and creates the role if it is missing, as each install and upgrade does.
func (k ConsulK8s) Register(client *api.Client) error {
	acl, method, account := client.ACL(), k.Name.KubernetesMethod(), string(k.Name)+"-client"
	_, _, err := acl.AuthMethodCreate(&api.ACLAuthMethod{
		Name: method, Type: "kubernetes", Description: "Kubernetes Auth Method",
		Config: map[string]any{"Host": k.Host, "CACert": k.CACert, "ServiceAccountJWT": k.ReviewerToken},
	}, nil)
	if err != nil {
		return err
	}
	role, _, err := acl.RoleReadByName(k.Name.ClientRole(), nil)
	if err == nil && role == nil {
		_, _, err = acl.RoleCreate(&api.ACLRole{
			Name: k.Name.ClientRole(), Description: "ACL Role for " + account, Policies: []*api.ACLRolePolicyLink{{Name: k.Policy}},
		}, nil)
	}
	if err != nil {
		return err
	}
	_, _, err = acl.BindingRuleCreate(&api.ACLBindingRule{
		AuthMethod: method, Description: "Binding Rule for " + account, Selector: fmt.Sprintf("serviceaccount.name==%q", account),
		BindType: api.BindingRuleBindTypeRole, BindName: k.Name.ClientRole(),
	}, nil)
	return err
}

// Describe returns all that matters of the method, its rules and the role, for comparing. It leaves out the reviewer's token.
func (k ConsulK8s) Describe(client *api.Client) (string, error) {
	acl := client.ACL()
	method, _, err := acl.AuthMethodRead(k.Name.KubernetesMethod(), nil)
	if err != nil {
		return "", err
	}
	role, _, err := acl.RoleReadByName(k.Name.ClientRole(), nil)
	if err != nil {
		return "", err
	}
	if method == nil || role == nil {
		return "", fmt.Errorf("the method or the role of %s is gone", k.Name)
	}
	rules, _, err := acl.BindingRuleList(method.Name, nil)
	lines := []string{
		fmt.Sprintln("method", method.CreateIndex, method.Description, method.Config["Host"], method.Config["CACert"] == k.CACert),
		fmt.Sprintln("has its reviewer:", method.Config["ServiceAccountJWT"] == k.ReviewerToken),
		fmt.Sprintln("role", role.ID, role.Description),
	}
	for _, link := range role.Policies {
		lines = append(lines, fmt.Sprintln("policy", link.ID, link.Name))
	}
	for _, rule := range rules {
		lines = append(lines, fmt.Sprintln("rule", rule.Description, rule.Selector, rule.BindType, rule.BindName))
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), err
}
