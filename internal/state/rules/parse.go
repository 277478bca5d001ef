package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/suggest"
)

// CheckHCL returns the first fault in rules written as HCL or JSON.
func CheckHCL(text string) error {
	_, err := parse(text, false)
	return err
}

// FromLegacy converts the rules of a legacy token, whose names were all
// prefixes, to today's HCL with the same meaning.
func FromLegacy(text string) (string, error) {
	rules, err := parse(text, true)
	if err != nil {
		return "", err
	}
	// Of two rules for one name, today's Consul takes the stronger, whatever their order.
	seen := map[string]string{}
	for _, rule := range rules {
		name := rule.Resource
		if rule.Segment != nil {
			name = fmt.Sprintf("%s %q", strings.TrimSuffix(name, prefixSuffix), *rule.Segment)
		}
		if first, twice := seen[name]; twice && !strings.EqualFold(first, rule.Disposition) {
			return "", fmt.Errorf("%s is given as both %s and %s: keep the one that is meant", name, first, rule.Disposition)
		}
		seen[name] = rule.Disposition
	}
	return Render(rules), nil
}

// A leaf is one assignment, with the keys that lead to it: key, "a/", policy.
// HCL and JSON have many ways to nest the same leaves.
type leaf struct {
	path  []string
	value string
	line  int
}

// maxDepth is well above partition, namespace, resource and their names.
const maxDepth = 16

func parse(text string, legacy bool) (rules []v1alpha1.Rule, err error) {
	defer func() {
		// The HCL library panics on a malformed literal.
		if fault := recover(); fault != nil {
			rules, err = nil, fmt.Errorf("it is not valid HCL: %v", fault)
		}
	}()
	file, err := hcl.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("it is not valid HCL: %w", err)
	}
	all := leaves(file.Node, nil, 0)
	for _, found := range all {
		if rules, err = found.addTo(rules, all, legacy); err != nil && found.line > 0 {
			return nil, fmt.Errorf("in its line %d, %w", found.line, err)
		} else if err != nil {
			return nil, err
		}
	}
	return rules, nil
}

func leaves(node ast.Node, path []string, line int) (found []leaf) {
	if len(path) > maxDepth {
		return []leaf{{path: path, line: line}}
	}
	switch node := node.(type) {
	case *ast.ObjectType:
		found = leaves(node.List, path, line)
	case *ast.ListType:
		for _, item := range node.List {
			found = append(found, leaves(item, path, line)...)
		}
	case *ast.ObjectList:
		for _, item := range node.Items {
			inner := slices.Clone(path)
			for _, key := range item.Keys {
				inner = append(inner, fmt.Sprint(key.Token.Value()))
			}
			found = append(found, leaves(item.Val, inner, item.Pos().Line)...)
		}
	case *ast.LiteralType:
		return []leaf{{path, fmt.Sprint(node.Token.Value()), line}}
	}
	if len(found) == 0 && len(path) > 0 {
		return []leaf{{path: path, line: line}}
	}
	return found
}

// scopes are Consul Enterprise's blocks, which hold further rules.
var scopes = []string{"namespace", "namespace_prefix", "partition", "partition_prefix"}

func (l leaf) addTo(rules []v1alpha1.Rule, all []leaf, legacy bool) ([]v1alpha1.Rule, error) {
	path := l.path
	for !legacy && len(path) > 2 && slices.Contains(scopes, path[0]) {
		if path = path[2:]; len(path) == 1 && path[0] == "policy" {
			return rules, checkAccess(l.value, false)
		}
	}
	if len(path) == 0 {
		return nil, errors.New("it holds a value where a rule should be")
	}
	rule := v1alpha1.Rule{Resource: path[0], Disposition: l.value}
	if err := checkResource(rule.Resource); err != nil {
		return nil, err
	}
	if legacy && !slices.Contains(named, rule.Resource) && rule.Resource != "keyring" && rule.Resource != "operator" {
		return nil, fmt.Errorf("legacy rules had no %s: if these are today's rules, put them under hcl", rule.Resource)
	}
	if !isNamed(rule.Resource) {
		if len(path) > 1 {
			return nil, fmt.Errorf(`%[1]s takes no name or block: write %[1]s = "read"`, rule.Resource)
		}
		return append(rules, rule), checkAccess(l.value, false)
	}

	if len(path) < 3 {
		return nil, fmt.Errorf(`%[1]s needs a name and a policy: write %[1]s "name" { policy = "read" }`, rule.Resource)
	}
	sibling := func(attribute string) (value string) {
		wanted := append(slices.Clone(l.path[:len(l.path)-len(path)+2]), attribute)
		for _, other := range all {
			if slices.Equal(other.path, wanted) {
				value = cmp.Or(value, other.value)
			}
		}
		return value
	}
	switch attribute := path[2]; {
	case attribute == "sentinel" && !legacy:
		return rules, nil
	case attribute == "intentions" && len(path) == 3:
		rule.Disposition, rule.Intentions = sibling("policy"), l.value
	case attribute != "policy" || len(path) > 3:
		return nil, fmt.Errorf("%s %q has no setting %q. Did you mean %s?", path[0], path[1],
			strings.Join(path[2:], "."), suggest.Nearest(attribute, []string{"policy", "intentions"}))
	case path[0] == "service":
		rule.Intentions = sibling("intentions")
	}
	if rule.Segment = &path[1]; legacy {
		rule.Resource += prefixSuffix
	}
	if _, err := Check(rule); err != nil {
		return nil, fmt.Errorf("%s %q: %w", path[0], path[1], err)
	}
	if path[2] == "intentions" {
		return rules, nil // The leaf of its policy carries it.
	}
	return append(rules, rule), nil
}
