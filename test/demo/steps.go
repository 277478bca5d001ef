package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const clusterName, namespace, podName, agentContainer = "demo", "shop", "agent", "consul"

type demo struct {
	kube      *harness.Kube
	consul    *harness.Consul
	install   *harness.Install
	pod       *harness.Pod
	agentName string
}

type step struct {
	title string
	run   func(context.Context) error
}

func (d *demo) steps() []step {
	return []step{
		{"Start the Consul server, outside the cluster", d.startConsul},
		{"Start the cluster: etcd and kube-apiserver", d.startKube},
		{"Start legate's webhook", d.startWebhook},
		{"Label a namespace", d.labelNamespace},
		{"Run server-acl-init, with no Host given", d.register},
		{"Create a pod that runs a bare `consul agent`", d.createPod},
		{"Run its init container as stored, with a token bound to the pod", d.logIn},
		{"Start its agent from the files that were written", d.startAgent},
		{"consul members", d.showMembers},
	}
}

func (d *demo) startConsul(ctx context.Context) (err error) {
	if d.consul, err = harness.StartConsul(ctx, harness.ConsulOptions{}); err != nil {
		return err
	}
	say("%s: ACLs deny by default, TLS and gossip encryption are on", d.consul.Servers[0].URL())
	return nil
}

func (d *demo) startKube(ctx context.Context) (err error) {
	if d.kube, err = harness.StartKube(ctx); err != nil {
		return err
	}
	say("%s: it has no kubelet, so this demo will stand in for one", d.kube.URL)
	return nil
}

func (d *demo) startWebhook(ctx context.Context) error {
	values, err := d.consul.Values(clusterName, "client: {exposeGossipPorts: true}")
	if err != nil {
		return err
	}
	if d.install, err = harness.StartInstall(ctx, d.kube, d.consul, clusterName, values); err != nil {
		return err
	}
	say("%s: its values give the server's address, the CA, a token and the gossip key", d.install.Webhook.URL)
	return nil
}

func (d *demo) labelNamespace(ctx context.Context) error {
	say("%s: %s=%s", namespace, contract.InjectLabel, contract.InjectEnabled)
	return d.install.OptIn(ctx, namespace, contract.InjectEnabled, nil)
}

func (d *demo) register(ctx context.Context) error {
	result, err := d.install.Register(ctx)
	if err != nil {
		return fmt.Errorf("server-acl-init: %w", err)
	}
	say("%s", result.Stdout)
	name := d.install.Cluster.KubernetesMethod()
	method, _, err := d.consul.Client.ACL().AuthMethodRead(name, nil)
	if err != nil {
		return err
	}
	if method == nil {
		return fmt.Errorf("server-acl-init succeeded, but Consul has no auth method %s", name)
	}
	say("Consul will check logins at %s", method.Config["Host"])
	return nil
}

func (d *demo) createPod(ctx context.Context) error {
	// The default of 8301 may belong to an agent that already runs on this machine.
	port, err := harness.FreePort()
	if err != nil {
		return err
	}
	pod := harness.AgentPod(namespace, podName)
	pod.Annotations = map[string]string{contract.Prefix + "gossip-port": fmt.Sprint(port)}
	if d.pod, err = d.install.Node.Create(ctx, pod); err != nil {
		return err
	}
	say("The API server stored %s/%s with:", namespace, podName)
	for _, container := range d.pod.Spec.InitContainers {
		say("  init container  %s", container.Name)
	}
	agent := d.pod.Container(agentContainer)
	say("  agent arguments %s", strings.Join(agent.Args, " "))
	for _, port := range agent.Ports {
		say("  host port       %d/%s", port.HostPort, port.Protocol)
	}
	return nil
}

func (d *demo) logIn(ctx context.Context) error {
	if err := d.pod.Init(ctx); err != nil {
		return err
	}
	container := d.pod.Container(contract.InitContainer)
	say("%s \\\n  %s", strings.Join(container.Command, " "), strings.Join(container.Args, " \\\n  "))
	secret, err := d.pod.Token()
	if err != nil {
		return err
	}
	token, _, err := d.consul.Client.ACL().TokenReadSelf(&api.QueryOptions{Token: secret})
	if err != nil {
		return fmt.Errorf("using the pod's token: %w", err)
	}
	say("%s holds a token from %s, with:", contract.TokenFile, token.AuthMethod)
	for _, identity := range token.ServiceIdentities {
		say("  service identity %s", identity.ServiceName)
	}
	for _, role := range token.Roles {
		say("  role             %s", role.Name)
	}
	return nil
}

func (d *demo) startAgent(ctx context.Context) error {
	agent, err := d.pod.Start(agentContainer)
	if err != nil {
		return err
	}
	d.agentName = d.install.Cluster.NodeName(namespace, podName)
	member, err := d.consul.AwaitAgent(ctx, agent, d.agentName)
	if err != nil {
		return err
	}
	say("It gossips at its node's address, %s:%d, and has synced to the catalog", member.Addr, member.Port)
	return nil
}

func (d *demo) showMembers(ctx context.Context) error {
	consul, err := harness.Program("consul")
	if err != nil {
		return err
	}
	result, err := harness.Command{Path: consul, Args: []string{"members"}, Env: d.consul.Env()}.Run(ctx)
	if err != nil {
		return err
	}
	say("%s", result.Stdout)
	if err := result.Err(); err != nil {
		return err
	}
	_, err = d.consul.Member(d.agentName)
	return err
}

func (d *demo) cleanUp() {
	if d.pod != nil {
		d.pod.Close()
	}
	if d.install != nil {
		d.install.Close()
	}
	d.kube.Close()
	d.consul.Close()
	fmt.Println("Every process is stopped and every temporary file removed.")
}

// say prints indented under the step's title.
func say(format string, args ...any) {
	for line := range strings.SplitSeq(strings.TrimRight(fmt.Sprintf(format, args...), "\n"), "\n") {
		fmt.Println("      " + line)
	}
}
