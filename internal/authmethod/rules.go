package authmethod

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// sortRules tells our rules from others on the same methods. A rule that hands
// out one of our roles is ours to correct, whoever made it: consul-k8s's gives
// the client role to a service account's name in any namespace.
func (p *pass) sortRules(rules []*api.ACLBindingRule) (ours, foreign []*api.ACLBindingRule) {
	for _, rule := range rules {
		bindsOurRole := rule.BindType == api.BindingRuleBindTypeRole && p.isOurRoleName(rule.BindName)
		if p.owns(rule.ID, rule.Description, false) || bindsOurRole {
			ours = append(ours, rule)
		} else {
			foreign = append(foreign, rule)
		}
	}
	return ours, foreign
}

type verb string

const (
	verbCreate verb = "create"
	verbUpdate verb = "update"
	verbDelete verb = "delete"
)

type ruleStep struct {
	verb verb
	rule *api.ACLBindingRule
}

func rulePurpose(rule *api.ACLBindingRule) string { return parseMark(rule.Description).purpose }

func completesGrant(rule *api.ACLBindingRule) bool {
	purpose := rulePurpose(rule)
	return strings.HasPrefix(purpose, purposeNamespace) || strings.HasPrefix(purpose, purposeClient)
}

// planRules returns deletions, then updates, then creations, so that a name is
// taken from one namespace before it is given to another. have must be oldest
// first: of the twins that two copies can create, both then keep the same one.
func planRules(have, want []*api.ACLBindingRule) []ruleStep {
	type key struct{ method, purpose string }
	missing := make(map[key]*api.ACLBindingRule, len(want))
	for _, rule := range want {
		missing[key{rule.AuthMethod, rulePurpose(rule)}] = rule
	}
	var firstDeletions, deletions, updates, creations []ruleStep
	for _, rule := range have {
		k := key{rule.AuthMethod, rulePurpose(rule)}
		wanted := missing[k]
		delete(missing, k)
		switch {
		case wanted == nil && completesGrant(rule):
			firstDeletions = append(firstDeletions, ruleStep{verbDelete, rule})
		case wanted == nil:
			deletions = append(deletions, ruleStep{verbDelete, rule})
		case !sameRule(rule, wanted):
			updated := *wanted
			updated.ID = rule.ID
			updates = append(updates, ruleStep{verbUpdate, &updated})
		}
	}
	for _, rule := range want {
		if missing[key{rule.AuthMethod, rulePurpose(rule)}] != nil {
			creations = append(creations, ruleStep{verbCreate, rule})
		}
	}
	return slices.Concat(firstDeletions, deletions, updates, creations)
}

func sameRule(a, b *api.ACLBindingRule) bool {
	return a.Selector == b.Selector && a.BindType == b.BindType && a.BindName == b.BindName && a.Description == b.Description
}

func (p *pass) ruleChange(step ruleStep) change {
	rule := step.rule
	text := fmt.Sprintf("%s binding rule %s of %s", step.verb, cmp.Or(rulePurpose(rule), rule.ID), rule.AuthMethod)
	return change{text, func(w *api.WriteOptions) error {
		if step.verb == verbDelete {
			return p.forget(rule.ID, second(p.client.ACL().BindingRuleDelete(rule.ID, w)))
		}
		if step.verb == verbUpdate {
			return last(p.client.ACL().BindingRuleUpdate(rule, w))
		}
		created, _, err := p.client.ACL().BindingRuleCreate(rule, w)
		if err == nil {
			p.remember(created.ID)
		}
		return err
	}}
}
