// Package rules checks, reads and writes the rules of Consul's ACL policies.
// Consul accepts a misspelt resource, which then grants nothing.
package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/suggest"
)

const prefixSuffix = "_prefix"

var (
	// named resources take a segment, and each has a _prefix form.
	named   = []string{"agent", "event", "key", "node", "query", "service", "session"}
	unnamed = []string{"acl", "keyring", "mesh", "operator", "peering"}
)

func isNamed(resource string) bool {
	return slices.Contains(named, strings.TrimSuffix(resource, prefixSuffix))
}

func checkResource(resource string) error {
	if isNamed(resource) || slices.Contains(unnamed, resource) {
		return nil
	}
	all := slices.Clone(unnamed)
	for _, name := range named {
		all = append(all, name, name+prefixSuffix)
	}
	return fmt.Errorf("%q is not a resource, and would grant nothing. Did you mean %s?", resource, suggest.Nearest(resource, all))
}

// Check returns a rule's first fault, and the field that it is in.
func Check(rule v1alpha1.Rule) (field string, err error) {
	if err := checkResource(rule.Resource); err != nil {
		return "resource", err
	}
	switch takesName := isNamed(rule.Resource); {
	case takesName && rule.Segment == nil:
		return "segment", fmt.Errorf(`%s needs a segment; with a _prefix resource, "" means all`, rule.Resource)
	case !takesName && rule.Segment != nil && *rule.Segment != "":
		return "segment", fmt.Errorf("%s takes no segment: remove it", rule.Resource)
	// A query "" is the catch-all template. Nothing else has an empty name.
	case slices.Contains(named, rule.Resource) && rule.Resource != "query" && *rule.Segment == "":
		return "segment", fmt.Errorf(`%[1]s "" matches only an empty name: use %[1]s_prefix to match all`, rule.Resource)
	}
	base := strings.TrimSuffix(rule.Resource, prefixSuffix)
	if err := checkAccess(rule.Disposition, base == "key"); err != nil {
		return "disposition", err
	}
	switch {
	case rule.Intentions == "":
		return "", nil
	case base != "service":
		return "intentions", errors.New("only service and service_prefix have intentions")
	}
	return "intentions", checkAccess(rule.Intentions, false)
}

func checkAccess(access string, list bool) error {
	levels := []string{"read", "write", "deny"}
	if list {
		levels = append(levels, "list")
	}
	if slices.Contains(levels, strings.ToLower(access)) {
		return nil
	}
	return fmt.Errorf("%q is not one of %s", access, strings.Join(levels, ", "))
}

// Render writes checked rules as HCL, one to a line.
func Render(rules []v1alpha1.Rule) string {
	var text strings.Builder
	for _, rule := range rules {
		access := strings.ToLower(rule.Disposition)
		switch {
		case !isNamed(rule.Resource):
			fmt.Fprintf(&text, "%s = %q\n", rule.Resource, access)
		case rule.Intentions == "":
			fmt.Fprintf(&text, "%s %s { policy = %q }\n", rule.Resource, consul.QuoteHCL(*rule.Segment), access)
		default:
			fmt.Fprintf(&text, "%s %s { policy = %q, intentions = %q }\n", rule.Resource, consul.QuoteHCL(*rule.Segment), access, strings.ToLower(rule.Intentions))
		}
	}
	return text.String()
}
