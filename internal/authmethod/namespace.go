package authmethod

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/suggest"
)

// grant is what one opted-in namespace is to have.
type grant struct {
	namespace string
	bareNames bool
	agents    bool
	roles     []string
}

var (
	namespaces           = corev1.SchemeGroupVersion.WithResource("namespaces")
	namespaceAnnotations = []string{contract.AgentsAnnotation, contract.BareServiceNamesAnnotation, contract.RolesAnnotation}
	roleName             = regexp.MustCompile(`^[A-Za-z0-9_-]{1,256}$`)
)

// readGrants asks the API server, never a cache: a stale answer would revoke what is still granted.
func (p *pass) readGrants(ctx context.Context) ([]grant, []notice, error) {
	list, err := p.Kube.Metadata.Resource(namespaces).List(ctx, metav1.ListOptions{LabelSelector: contract.InjectLabel})
	if err != nil {
		return nil, nil, fmt.Errorf("listing the namespaces labelled %s: %w", contract.InjectLabel, err)
	}
	var grants []grant
	var notices []notice
	for _, namespace := range list.Items {
		var faults []string
		switch mode := namespace.Labels[contract.InjectLabel]; mode {
		case contract.InjectEnabled, contract.InjectSidecar:
			var granted grant
			granted, faults = parseGrant(namespace.Name, namespace.Annotations, p.Values)
			grants = append(grants, granted)
		case contract.InjectDisabled:
		default:
			faults = []string{fmt.Sprintf("the label %s is %q, which opts nothing in: use enabled or sidecar", contract.InjectLabel, mode)}
		}
		for _, fault := range faults {
			notices = append(notices, notice{reasonBadNamespace, namespace.Name, "namespace " + namespace.Name + ": " + fault})
		}
	}
	return grants, notices, nil
}

// parseGrant gives a malformed annotation its narrowest meaning, since the
// default may be the very thing that the operator meant to withhold.
func parseGrant(namespace string, annotations map[string]string, values *config.Values) (granted grant, faults []string) {
	granted = grant{namespace: namespace, bareNames: values.AuthMethod.BareServiceNames, agents: true}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		var err error
		switch text := annotations[key]; key {
		case contract.AgentsAnnotation:
			granted.agents, err = parseSwitch(text)
		case contract.BareServiceNamesAnnotation:
			granted.bareNames, err = parseSwitch(text)
		case contract.RolesAnnotation:
			granted.roles, err = parseRoles(text, values.Cluster())
		default:
			if strings.HasPrefix(key, contract.Prefix) {
				err = fmt.Errorf("means nothing on a namespace; the nearest that does is %s", suggest.Nearest(key, namespaceAnnotations))
			}
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("the annotation %s %v", key, err))
		}
	}
	return granted, faults
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, fmt.Errorf(`is %.64q, and counts as "false" until it is "true" or "false"`, text)
}

func parseRoles(text string, cluster contract.Cluster) ([]string, error) {
	var roles []string
	for role := range strings.SplitSeq(text, ",") {
		switch role = strings.TrimSpace(role); {
		case role == "":
		case !roleName.MatchString(role):
			return nil, fmt.Errorf("holds %.64q, so none of its roles is granted: separate them by commas, "+
				"and use letters, digits, dashes and underscores", role)
		case roleNamespace(cluster, strings.ToLower(role)) != "":
			// Consul looks roles up whatever their case.
			return nil, fmt.Errorf("holds %q, so none of its roles is granted: remove that one, by which legate tells a token's namespace", role)
		default:
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles), nil
}
