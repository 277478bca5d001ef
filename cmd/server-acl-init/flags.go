package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

const usage = `server-acl-init registers this cluster with the Consul servers, so that its pods can log in.

  server-acl-init -config values.yaml -k8s-namespace consul -dry-run
  server-acl-init -config values.yaml -k8s-namespace consul -kubeconfig cluster-2.yaml -watch

Flags override the CONSUL_* variables, which override the values file.

`

type flags struct {
	config, kubeconfig, context, namespace string

	// consul-k8s's flags.
	name, host, tokenFile, caFile, serverName, logLevel string
	servers                                             contract.List
	port                                                int
	https, logJSON                                      bool

	nodeAgents                           []config.ServiceAccount
	dryRun, watch, remove, reap, version bool
	handBack                             bool
	clusterUID, listen                   string

	timeout, proofTimeout, interval, reapGrace, reviewerTTL, reviewerRefresh time.Duration

	// given holds the names of the flags on the command line.
	given map[string]bool
}

func (f *flags) bind(fs *flag.FlagSet) {
	fs.StringVar(&f.config, "config", "", "the chart's values `file`")
	fs.StringVar(&f.kubeconfig, "kubeconfig", "", "`file` for the client cluster (default: as kubectl, or the pod's own account)")
	fs.StringVar(&f.context, "context", "", "the kubeconfig's `context`")
	fs.StringVar(&f.namespace, "k8s-namespace", "", "`namespace` of the reviewer and probe accounts, and of Secrets (default: the pod's or the context's)")

	fs.StringVar(&f.name, "resource-prefix", "", "this cluster's global.`name`")
	fs.StringVar(&f.host, "auth-method-host", "", "the `URL` at which Consul reaches this cluster's API server (default: find it)")
	fs.StringVar(&f.tokenFile, "bootstrap-token-file", "", "`file` with the operator's Consul token")
	fs.Var(&f.servers, "server-address", "a Consul server, as `host` or host:port; repeat for failover")
	fs.IntVar(&f.port, "server-port", 0, "the servers' HTTP or HTTPS `port`")
	fs.BoolVar(&f.https, "use-https", false, "reach the servers by HTTPS")
	fs.StringVar(&f.caFile, "consul-ca-cert", "", "`file` with Consul's CA; implies -use-https")
	fs.StringVar(&f.serverName, "consul-tls-server-name", "", "the `name` in the servers' certificate, if not their address")
	fs.Func("node-agent", "a node agent's service account, as `namespace/name`; repeatable", f.addNodeAgent)
	fs.StringVar(&f.logLevel, "log-level", "", "debug, info, warn or error")
	fs.BoolVar(&f.logJSON, "log-json", false, "log as JSON")

	fs.BoolVar(&f.dryRun, "dry-run", false, "print what would change and which tokens would be reaped, then exit")
	fs.BoolVar(&f.remove, "remove", false, "take this cluster's objects out of Consul")
	fs.BoolVar(&f.handBack, "hand-back", false, "as -remove, but restore the auth method and role that authMethod.adopt took over")
	fs.StringVar(&f.clusterUID, "cluster-uid", "", "with -remove, the kube-system `UID` of a cluster that no longer exists")
	fs.DurationVar(&f.timeout, "timeout", time.Minute, "without -watch, how long to keep trying while Consul is away")
	fs.DurationVar(&f.proofTimeout, "proof-timeout", 15*time.Second, "how long to wait for the test login through each candidate")

	fs.BoolVar(&f.watch, "watch", false, "keep running: follow namespaces, renew credentials, restore edits, reap tokens")
	fs.StringVar(&f.listen, "listen", "", "with -watch, serve /healthz, /readyz and /metrics at this `address`")
	fs.DurationVar(&f.interval, "interval", 10*time.Second, "with -watch, how often to read the settings again and check Consul")
	fs.BoolVar(&f.reap, "reap", true, "with -watch, delete the tokens that no running pod holds")
	fs.DurationVar(&f.reapGrace, "reap-grace", 5*time.Minute, "how long a token outlives its pod")
	fs.DurationVar(&f.reviewerTTL, "reviewer-token-ttl", 24*time.Hour, "with -watch, the life of the reviewer's token")
	fs.DurationVar(&f.reviewerRefresh, "reviewer-token-refresh", time.Hour, "with -watch, the age at which that token is replaced")
	fs.BoolVar(&f.version, "version", false, "print the version")
}

func (f *flags) addNodeAgent(text string) error {
	namespace, name, ok := strings.Cut(text, "/")
	if !ok {
		return errors.New("give it as namespace/name")
	}
	f.nodeAgents = append(f.nodeAgents, config.ServiceAccount{Namespace: namespace, Name: name})
	return nil
}

func parseFlags(args []string, help io.Writer) (*flags, error) {
	f := &flags{given: map[string]bool{}}
	fs := flag.NewFlagSet("server-acl-init", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	f.bind(fs)
	err := fs.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		_, _ = io.WriteString(help, usage)
		fs.SetOutput(help)
		fs.PrintDefaults()
	}
	if err != nil {
		return nil, err
	}
	if fs.NArg() > 0 {
		return nil, fmt.Errorf("%q is not a flag; a switch takes its value as -flag=false", fs.Arg(0))
	}
	fs.Visit(func(given *flag.Flag) { f.given[given.Name] = true })
	err = f.check()
	f.remove = f.remove || f.handBack // It is a removal, which spares what was adopted.
	return f, err
}

func (f *flags) check() error {
	switch {
	case f.handBack && (f.watch || f.remove):
		return errors.New("-hand-back goes with neither -watch nor -remove: give one")
	case f.watch && f.remove:
		return errors.New("-watch and -remove undo each other: give one")
	case f.given["cluster-uid"] && (!f.remove || f.clusterUID == ""):
		return errors.New("-cluster-uid needs a UID, and -remove")
	case f.given["server-port"] && (f.port < 1 || f.port > 65535):
		return fmt.Errorf("-server-port is %d: use a port from 1 to 65535", f.port)
	}
	for _, limit := range []struct {
		name         string
		value, least time.Duration
	}{
		{"timeout", f.timeout, time.Millisecond},
		{"proof-timeout", f.proofTimeout, 100 * time.Millisecond},
		{"interval", f.interval, 100 * time.Millisecond},
		{"reap-grace", f.reapGrace, time.Second},
		{"reviewer-token-ttl", f.reviewerTTL, contract.BearerLifetimeSeconds * time.Second},
		{"reviewer-token-refresh", f.reviewerRefresh, time.Second},
	} {
		if limit.value < limit.least {
			return fmt.Errorf("-%s is %s: use at least %s", limit.name, limit.value, limit.least)
		}
	}
	return nil
}
