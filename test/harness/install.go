package harness

import (
	"context"
	"maps"

	"github.com/legate-k8s/legate/internal/contract"
)

// Install is legate in one cluster: a values file, a webhook that the API
// server calls, and a node to run pods on.
type Install struct {
	// Cluster is global.name.
	Cluster contract.Cluster
	Values  string
	Kube    *Kube
	Consul  *Consul
	Webhook *Webhook
	Node    *Node
}

// StartInstall starts and registers a webhook for a values file whose
// global.name is name. It changes nothing in Consul; Register does.
func StartInstall(ctx context.Context, kube *Kube, consul *Consul, name, values string) (*Install, error) {
	webhook, err := kube.StartWebhook(ctx, values)
	if err != nil {
		return nil, err
	}
	if err := kube.RegisterWebhook(ctx, name, webhook.URL, webhook.CA); err != nil {
		webhook.Kill()
		return nil, err
	}
	return &Install{
		Cluster: contract.Cluster(name), Values: values,
		Kube: kube, Consul: consul, Webhook: webhook, Node: kube.NewNode(name + "-node").Joining(consul),
	}, nil
}

// OptIn makes a namespace with this inject mode and any further labels, and
// waits until its pods are injected.
func (i *Install) OptIn(ctx context.Context, namespace, mode string, labels map[string]string) error {
	all := map[string]string{contract.InjectLabel: mode, WebhookLabel: string(i.Cluster)}
	maps.Copy(all, labels)
	if err := i.Kube.CreateNamespace(ctx, namespace, all, nil); err != nil {
		return err
	}
	return i.Kube.AwaitInjection(ctx, namespace)
}

// ServerACLInit returns that program's command, as run beside the servers.
func (i *Install) ServerACLInit(flags ...string) (Command, error) {
	return Legate("server-acl-init", append([]string{"-config", i.Values, "-kubeconfig", i.Kube.Kubeconfig, "-k8s-namespace", "default"}, flags...)...)
}

// Register runs server-acl-init once. Its failure is an error.
func (i *Install) Register(ctx context.Context, flags ...string) (Result, error) {
	command, err := i.ServerACLInit(flags...)
	if err != nil {
		return Result{}, err
	}
	result, err := command.Run(ctx)
	if err != nil {
		return Result{}, err
	}
	return result, result.Err()
}

// Close ends the webhook.
func (i *Install) Close() { i.Webhook.Kill() }
