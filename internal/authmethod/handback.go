package authmethod

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// HandBack restores what adoption replaced, and removes the rest of this
// cluster's objects as Remove would. consul-k8s's tokens and logins work throughout.
func HandBack(ctx context.Context, settings *Settings, options *Options, patience time.Duration) error {
	return retry(ctx, settings, options, patience, func() error {
		p, err := newPass(ctx, settings, options, &memory{})
		if err != nil {
			return err
		}
		if err := p.handBack(ctx); err != nil {
			return err
		}
		return p.removeAccounts(ctx)
	})
}

// handBack goes by marks alone, and deletes the record last, so that a killed run can be repeated.
func (p *pass) handBack(ctx context.Context) error {
	found, err := p.surveyMethods(ctx)
	if err == nil {
		err = p.surveyRoles(ctx, found)
	}
	if err != nil {
		return err
	}
	if p.originalsPolicy(found) == nil {
		if len(found.methods) > 0 {
			return fmt.Errorf("nothing was adopted: Consul has no policy %s of this cluster's. To delete what legate made, use -remove",
				originalsName(p.cluster))
		}
		return nil
	}
	kept, err := p.readOriginals(ctx, found)
	if err != nil {
		return err
	}
	changes := p.planRoleReturn(found, kept.Role)
	for _, original := range kept.Methods {
		more, err := p.planMethodReturn(ctx, found, original)
		if err != nil {
			return err
		}
		changes = append(changes, more...)
	}
	leftovers, err := p.planLeftovers(ctx, found, kept)
	if err != nil {
		return err
	}
	if err := p.sweep(ctx, found); err != nil {
		return err
	}
	return p.apply(ctx, slices.Concat(changes, leftovers, p.planOriginalsRemoval(found))...)
}

// planRoleReturn keeps the role's ID, by which the tokens hold it.
func (p *pass) planRoleReturn(found *survey, original *api.ACLRole) []change {
	if original == nil {
		return nil
	}
	have, want := found.roles[original.Name], *original
	if have != nil && !p.marked(have.Description) {
		return nil
	}
	want.Policies = policyLinks(livePolicies(original, found))
	return []change{{"give back role " + want.Name, func(w *api.WriteOptions) error {
		if want.ID = ""; have == nil {
			return last(p.client.ACL().RoleCreate(&want, w))
		}
		want.ID = have.ID
		return last(p.client.ACL().RoleUpdate(&want, w))
	}}}
}

// planMethodReturn puts the original rules in before it takes legate's out.
func (p *pass) planMethodReturn(ctx context.Context, found *survey, original originalMethod) ([]change, error) {
	acl, name := p.client.ACL(), original.Method.Name
	stored, _, err := acl.AuthMethodRead(name, reading(ctx))
	if err != nil {
		return nil, failed("reading the auth method "+name, err)
	}
	var changes []change
	// Without our mark it is back already, or consul-k8s has written it anew.
	if stored == nil || p.marked(stored.Description) {
		want, err := p.workingOriginal(ctx, *original.Method)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change{"give back auth method " + name, func(w *api.WriteOptions) error {
			return last(acl.AuthMethodCreate(want, w))
		}})
	}
	rules, _, err := acl.BindingRuleList(name, reading(ctx))
	if err != nil {
		return nil, failed("listing the binding rules of "+name, err)
	}
	for _, rule := range original.Rules {
		if !slices.ContainsFunc(rules, func(have *api.ACLBindingRule) bool { return sameRule(have, rule) }) {
			want := *rule
			want.ID = ""
			changes = append(changes, change{"give back the binding rule for " + want.BindName, p.ruleChange(ruleStep{verbCreate, &want}).do})
		}
	}
	ours := slices.DeleteFunc(rules, func(rule *api.ACLBindingRule) bool { return !p.marked(rule.Description) })
	for _, step := range planRules(ours, nil) {
		changes = append(changes, p.ruleChange(step))
	}
	tokens, _, err := acl.TokenListFiltered(api.ACLTokenFilterOptions{AuthMethod: name}, reading(ctx))
	if err != nil {
		return nil, failed("listing the tokens of "+name, err)
	}
	for _, token := range tokens {
		if p.isLegatesToken(found, token) {
			changes = append(changes, change{"delete token " + token.AccessorID, func(w *api.WriteOptions) error {
				return second(acl.TokenDelete(token.AccessorID, w))
			}})
		}
	}
	return changes, nil
}

// isLegatesToken spares the agents of consul-k8s that logged in through our
// rules. Their logins name a component, and never the pod's UID.
func (p *pass) isLegatesToken(found *survey, token *api.ACLTokenListEntry) bool {
	names := func(key string) bool { return strings.Contains(token.Description, `"`+key+`":`) }
	return (names(contract.MetaPodUID) || !names(contract.MetaComponent)) && slices.ContainsFunc(token.Roles, func(link *api.ACLTokenRoleLink) bool {
		return found.ours[link.ID] && link.Name != p.cluster.ClientRole()
	})
}

// workingOriginal returns the method with a reviewer that passes a test login:
// the one that it had, or that of a consul-k8s that has been installed again.
func (p *pass) workingOriginal(ctx context.Context, original api.ACLAuthMethod) (*api.ACLAuthMethod, error) {
	if original.Type != config.MethodKubernetes {
		return &original, nil
	}
	if _, err := p.ensureAccount(ctx, probeName(p.cluster)); err != nil {
		return nil, err
	}
	probe, err := p.mint(ctx, probeName(p.cluster), contract.BearerLifetimeSeconds*time.Second)
	if err != nil {
		return nil, err
	}
	recorded := storedConfig(&original)
	trials, secretName := []methodConfig{recorded}, string(p.cluster)+"-auth-method"
	secret, err := p.Kube.Client.CoreV1().Secrets(p.Kube.Namespace).Get(ctx, secretName, metav1.GetOptions{})
	if err != nil {
		p.Log.Info("only the recorded reviewer can be tried", "error", err)
	} else if token := secret.Data[corev1.ServiceAccountTokenKey]; len(token) > 0 {
		recorded.ServiceAccountJWT = string(token)
		trials = append(trials, recorded)
	}
	_, proved, err := p.choose(ctx, method{original.Name, original.Type}, []candidate{{name: recorded.Host, source: "the record", configs: trials}}, probe)
	if unproved := new(proofError); errors.As(err, &unproved) {
		return nil, fmt.Errorf("nothing was handed back, because a test login with consul-k8s's settings failed at %s: %s. "+
			"If consul-k8s was uninstalled, install it again first: its reviewer's token is read from the Secret %s/%s",
			recorded.Host, unproved.candidates[0].failure, p.Kube.Namespace, secretName)
	}
	convert(proved, &original.Config)
	return &original, err
}

// planLeftovers deletes what legate made and did not adopt.
func (p *pass) planLeftovers(ctx context.Context, found *survey, kept *originals) ([]change, error) {
	changes, err := p.planDNSTokenRemoval(ctx, found)
	if err != nil {
		return nil, err
	}
	gossip, err := p.planGossipKeyRemoval(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range found.methods {
		if kept.hasMethod(m.name) {
			continue
		}
		more, err := p.planMethodRemoval(ctx, found, m)
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	for _, name := range slices.Sorted(maps.Keys(found.roles)) {
		if role := found.roles[name]; p.marked(role.Description) && (kept.Role == nil || name != kept.Role.Name) {
			changes = append(changes, p.deleteRole(role))
		}
	}
	return slices.Concat(changes, gossip, p.planUnwantedPolicies(found, nil)), nil
}

func (p *pass) planOriginalsRemoval(found *survey) []change {
	entry := p.originalsPolicy(found)
	if entry == nil {
		return nil
	}
	return []change{{"delete policy " + entry.Name, func(w *api.WriteOptions) error {
		return second(p.client.ACL().PolicyDelete(entry.ID, w))
	}}}
}

// checkRemovable keeps -remove from killing the tokens of consul-k8s's agents during a handover.
func (p *pass) checkRemovable(found *survey) error {
	if p.Values.AuthMethod.Adopt && p.originalsPolicy(found) != nil {
		return errors.New("-remove would delete the tokens of consul-k8s's pods, whose auth method or role was adopted. " +
			"Use -hand-back instead; or, if consul-k8s is gone for good, unset authMethod.adopt")
	}
	return nil
}
