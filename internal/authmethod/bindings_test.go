package authmethod

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-bexpr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/config"
)

var (
	testOwner  = owner{cluster: "east", uid: "6f1d0c1e"}
	testMethod = method{name: "east-auth", kind: config.MethodKubernetes}
)

// login is what Consul's selectors see, evaluated here by Consul's own library.
type login struct {
	Account struct {
		Namespace string `bexpr:"namespace"`
		Name      string `bexpr:"name"`
	} `bexpr:"serviceaccount"`
}

// consulRules stands for a method's rules as a plan is applied to them.
type consulRules struct {
	rules      []*api.ACLBindingRule
	created    int
	evaluators map[string]*bexpr.Evaluator
}

func (c *consulRules) apply(step ruleStep) {
	rule := *step.rule
	at := slices.IndexFunc(c.rules, func(have *api.ACLBindingRule) bool { return have.ID == rule.ID })
	switch step.verb {
	case verbCreate:
		c.created++
		rule.ID = fmt.Sprint(c.created)
		c.rules = append(c.rules, &rule)
	case verbUpdate:
		c.rules[at] = &rule
	case verbDelete:
		c.rules = slices.Delete(c.rules, at, at+1)
	}
}

func (c *consulRules) bound(t require.TestingT, kind api.BindingRuleBindType, namespace, account string) (names []string) {
	var who login
	who.Account.Namespace, who.Account.Name = namespace, account
	for _, rule := range c.rules {
		if c.evaluators[rule.Selector] == nil {
			evaluator, err := bexpr.CreateEvaluatorForType(rule.Selector, nil, &who)
			require.NoError(t, err)
			c.evaluators[rule.Selector] = evaluator
		}
		matches, err := c.evaluators[rule.Selector].Evaluate(&who)
		require.NoError(t, err)
		if matches && rule.BindType == kind {
			names = append(names, strings.ReplaceAll(rule.BindName, "${serviceaccount.name}", strings.ToLower(account)))
		}
	}
	return names
}

func wantedRules(grants []grant) []*api.ACLBindingRule {
	var reserved []string
	for _, granted := range grants {
		reserved = append(reserved, granted.namespace)
	}
	return testOwner.bindings(testMethod, nil, grants, reserved)
}

func rulesFor(grants []grant) *consulRules {
	c := &consulRules{evaluators: map[string]*bexpr.Evaluator{}}
	for _, step := range planRules(nil, wantedRules(grants)) {
		c.apply(step)
	}
	return c
}

// These overlap in every way that two names can.
var (
	trickyNamespaces = []string{"dev", "shop-dev", "a-shop-dev", "a-dev", "shop", "proxy", "sidecar-proxy"}
	trickyAccounts   = []string{"web", "web-a", "web-shop", "web-SHOP", "web-a-shop", "shop", "web-dev", "web-dev-sidecar", "web.v2"}
)

var someGrants = rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) grant {
	return grant{
		namespace: rapid.SampledFrom(trickyNamespaces).Draw(t, "namespace"),
		roles:     rapid.SampledFrom([][]string{nil, {"billing"}, {"billing", "kv"}}).Draw(t, "roles"),
	}
}), 0, 5, func(granted grant) string { return granted.namespace })

func TestNoTwoNamespacesShareAServiceNameAtAnyStepOfAChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		consul, want := rulesFor(someGrants.Draw(t, "before")), wantedRules(someGrants.Draw(t, "after"))
		for _, step := range planRules(slices.Clone(consul.rules), want) {
			consul.apply(step)
			writers := map[string]string{}
			for _, namespace := range trickyNamespaces {
				for _, account := range trickyAccounts {
					for _, service := range consul.bound(t, api.BindingRuleBindTypeService, namespace, account) {
						require.NotContains(t, service, ".")
						for _, name := range []string{service, service + "-sidecar-proxy"} {
							require.Contains(t, []string{"", namespace}, writers[name], name)
							writers[name] = namespace
						}
					}
				}
			}
		}
		require.Empty(t, planRules(consul.rules, want))
	})
}

func TestTokenWithItsNamespacesRoleHasTheWholeGrant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grants := someGrants.Draw(t, "grants")
		whole, consul := rulesFor(grants), rulesFor(nil)
		for _, want := range [][]*api.ACLBindingRule{wantedRules(grants), nil} {
			for _, step := range planRules(slices.Clone(consul.rules), want) {
				consul.apply(step)
				for _, granted := range grants {
					if !slices.Contains(consul.bound(t, api.BindingRuleBindTypeRole, granted.namespace, "web"), "east_ns_"+granted.namespace) {
						continue
					}
					for _, kind := range []api.BindingRuleBindType{api.BindingRuleBindTypeRole, api.BindingRuleBindTypeService} {
						require.Equal(t, whole.bound(t, kind, granted.namespace, "web"), consul.bound(t, kind, granted.namespace, "web"))
					}
				}
			}
		}
		require.Empty(t, consul.rules)
	})
}

func TestOnlyNamesThatCollideAreWithheld(t *testing.T) {
	consul := rulesFor([]grant{{namespace: "dev"}, {namespace: "shop-dev"}, {namespace: "workshop"}})
	for account, want := range map[string][]string{"shop": {"shop-dev"}, "workshop": {"workshop-dev"}, "shop-web": {"shop-web-dev"}, "web-shop": nil} {
		assert.Equal(t, want, consul.bound(t, api.BindingRuleBindTypeService, "dev", account))
	}
}

func TestOfTwinRulesTheOlderStays(t *testing.T) {
	want := wantedRules([]grant{{namespace: "dev"}})
	consul := rulesFor([]grant{{namespace: "dev"}})
	consul.apply(ruleStep{verbCreate, want[0]})
	assert.Equal(t, []ruleStep{{verbDelete, consul.rules[2]}}, planRules(consul.rules, want))
}
