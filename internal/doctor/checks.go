package doctor

import (
	"cmp"
	"context"
	"slices"
)

// check is one hop. The tables are in the order of cause before effect.
type check struct {
	id, title string
	from      vantage
	// needs are asked first. One that is not met gives the hop's finding.
	needs []need
	run   func(*exam, context.Context) finding
}

// vantage is where a probe's packets start.
type vantage int

const (
	noProbe vantage = iota
	fromHere
	fromAPIServer
	fromConsul
)

var installationCheck = check{"installation", "The installation's settings and Secrets", noProbe, nil, (*exam).checkInstallation}

var consulChecks = []check{
	{"consul-address", "Consul's address", fromHere, []need{settings}, (*exam).checkAddress},
	{"consul-tls", "Consul's TLS", fromHere, []need{settings}, (*exam).checkTLS},
	{"consul-leader", "Consul's leader", fromHere, []need{settings}, (*exam).checkLeader},
	{"consul-token", "The operator's token", noProbe, []need{acls, leader}, (*exam).checkToken},
	{"auth-method", "The auth method", noProbe, []need{acls}, (*exam).checkMethod},
}

var clusterChecks = slices.Concat([]check{
	installationCheck,
	{"webhook-registration", "The webhook's registration", noProbe, []need{legate}, (*exam).checkRegistration},
	{"namespace-labels", "The namespaces' labels", noProbe, []need{legate}, (*exam).checkLabels},
	{"webhook-call", "The webhook and its certificate", fromAPIServer, []need{legate, registration}, (*exam).checkWebhookCall},
	{"pod-security", "The namespaces' Pod Security levels", noProbe, []need{legate}, (*exam).checkPodSecurity},
}, consulChecks, []check{
	{"login", "The method's Host or keys, by a real login", fromConsul, []need{acls, leader, soundMethod}, (*exam).checkLogin},
	{"binding-rules", "The binding rules", noProbe, []need{acls, leader, workingLogin}, (*exam).checkRules},
	{"gossip-tcp", "Gossip to each server by TCP", fromHere, []need{agents, leader}, (*exam).checkGossipTCP},
	{"gossip-key", "The gossip key", fromHere, []need{agents, leader}, (*exam).checkGossipKey},
	{"gossip-udp", "Gossip to each server by UDP", fromHere, []need{agents, leader}, (*exam).checkGossipUDP},
	{"rpc", "RPC to each server", fromHere, []need{agents, leader}, (*exam).checkRPC},
	{"agents", "The servers' view of this cluster's agents", fromConsul, []need{agents, leader}, (*exam).checkAgents},
	{"tokens", "Tokens whose pods are gone", noProbe, []need{acls, leader, operator}, (*exam).checkStrays},
	{"service-names", "Service names that namespaces share", noProbe, []need{legate, acls}, (*exam).checkServiceNames},
	{"pod-cas", "The CAs that running pods trust", noProbe, []need{legate, settings}, (*exam).checkPodCAs},
})

var podChecks = slices.Concat([]check{
	installationCheck,
	{"pod-injection", "The pod's injection", noProbe, nil, (*exam).checkInjection},
}, consulChecks, []check{
	{"pod-login", "A login as the pod's service account", fromConsul, []need{podLogin, leader, soundMethod}, (*exam).checkPodLogin},
	{"pod-init", "The pod's init container", noProbe, []need{podInit}, (*exam).checkPodInit},
	{"pod-token", "The pod's token", noProbe, []need{legate, podLogin, podStarted, leader, operator}, (*exam).checkPodToken},
	{"pod-agent", "The servers' view of the pod's agent", fromConsul, []need{podAgent, podStarted, leader}, (*exam).checkPodAgent},
})

func (e *exam) walk(ctx context.Context, checks []check) (*Report, error) {
	report := &Report{Version: reportVersion, Status: OK}
	for _, c := range checks {
		hop := e.visit(ctx, c)
		// What an interrupted check saw is not the system's fault.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e.statuses[c.id] = hop.Status
		report.add(hop)
		e.Done(hop)
	}
	return report, nil
}

func (e *exam) visit(ctx context.Context, c check) Hop {
	hop := Hop{ID: c.id, Title: c.title, Details: []string{}}
	var found finding
	for _, needed := range c.needs {
		if found = needed(ctx, e); found.status != "" {
			break
		}
	}
	if found.status == "" {
		if found = c.run(e, ctx); found.status == OK || found.status == Failed {
			hop.From = map[vantage]string{fromHere: e.Here, fromAPIServer: "the API server", fromConsul: "Consul's servers"}[c.from]
		}
	}
	hop.Status, hop.Cause = cmp.Or(found.status, Unchecked), found.cause
	for _, detail := range found.details {
		if detail = oneLine(detail); !slices.Contains(hop.Details, detail) {
			hop.Details = append(hop.Details, detail)
		}
	}
	return hop
}
