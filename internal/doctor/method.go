package doctor

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/authmethod"
)

// storedMethod is what the operator's token showed of the auth method. It is empty without one.
type storedMethod struct {
	host, reviewerToken string
	drift               authmethod.Drift
	driftErr            error
}

const defaultHost = "https://kubernetes.default.svc"

func isInClusterHost(host string) bool {
	parsed, err := url.Parse(host)
	return err == nil && authmethod.IsInClusterName(parsed.Hostname())
}

func setting(method *api.ACLAuthMethod, name string) string {
	text, _ := method.Config[name].(string)
	return text
}

// methodNames starts with the one that is logged in to. consul-k8s has a second, for meshed pods.
func (e *exam) methodNames() []string {
	if e.consulK8s != nil {
		return []string{e.values.MethodName(), e.values.Global.Name + "-k8s-auth-method"}
	}
	return []string{e.values.MethodName()}
}

func (e *exam) checkMethod(ctx context.Context) finding {
	if e.view == nil {
		// Without a way in to Consul, Helm's record is the only witness. With one, the login is.
		if e.consulK8s != nil && e.consulK8s.lacksHost && e.client == nil && !e.hasLocalServers(ctx) {
			return inClusterHost.because("Helm's record has external servers and no k8sAuthMethodHost, so consul-k8s registered %s", defaultHost)
		}
		return worst(leader(ctx, e), operator(ctx, e))
	}
	var findings []finding
	for i, name := range e.methodNames() {
		method, _, err := e.client.ACL().AuthMethodRead(name, reading(ctx))
		switch {
		case err != nil:
			// The rules were not compared either.
			e.method.driftErr = fmt.Errorf("reading %s: %w", name, err)
			return unchecked("%v", e.method.driftErr)
		case method == nil && i == 0:
			return diagnosed(name, api.StatusError{Code: 403, Body: "not found: auth method"})
		case method == nil:
			continue
		case i == 0:
			e.method.host, e.method.reviewerToken = setting(method, "Host"), setting(method, "ServiceAccountJWT")
		}
		switch host := setting(method, "Host"); {
		case isInClusterHost(host) && !e.hasLocalServers(ctx):
			findings = append(findings, inClusterHost.because("%s has the Host %s", name, host).and(e.ownHostsHint(ctx)))
		case host != "":
			findings = append(findings, ok("%s, with the Host %s", name, host))
		default:
			findings = append(findings, ok("%s, of type %s", name, method.Type))
		}
	}
	if e.consulK8s == nil {
		if e.method.drift, e.method.driftErr = e.view.Drift(ctx); e.method.drift.Conflict != nil {
			findings = append(findings, foreignMethod.because("%v", e.method.drift.Conflict))
		}
	}
	return worst(findings...)
}

func (e *exam) ownHostsHint(ctx context.Context) string {
	hosts := authmethod.OwnHosts(ctx, *e.settings())
	if len(hosts) == 0 {
		return "this cluster does not publish an address of its API server"
	}
	return fmt.Sprintf("this cluster's API server is at %s", strings.Join(hosts, " or "))
}

// maxRuleLogins is small because Consul takes five logins a second, and pods are waiting for them too.
const maxRuleLogins = 3

func (e *exam) checkRules(ctx context.Context) finding {
	if e.consulK8s != nil {
		if e.consulK8s.account == "" {
			return unchecked("no workload logs in")
		}
		return e.judgeGrant(ctx, e.login(ctx, identity{e.namespace, e.consulK8s.account, e.values.MethodName(), e.audience()}), "")
	}
	drift := &e.method.drift
	switch {
	case len(drift.Changes) > 0:
		return rulesOutOfStep.with(drift.Changes...)
	case len(drift.MissingRoles) > 0:
		return missingRole.with(drift.MissingRoles...)
	}
	findings := []finding{ok("the rules, roles and policies are as server-acl-init wants them").and(drift.ForeignRules...), operator(ctx, e)}
	if e.method.driftErr != nil {
		findings = append(findings, unchecked("%v", e.method.driftErr))
	}
	for _, namespace := range e.optedIn[:min(len(e.optedIn), maxRuleLogins)] {
		result := e.login(ctx, identity{namespace.Name, "default", e.values.MethodName(), e.audience()})
		findings = append(findings, e.judgeGrant(ctx, result, e.values.Cluster().NamespaceRole(namespace.Name)))
	}
	return worst(findings...)
}
