package cluster

import (
	"context"
	"fmt"
	"strings"
)

func (c *namespaceCluster) SetDNSZone(ctx context.Context, stanza string) error {
	_, err := output(c.command(ctx, "zone", number(c.nodes[0]), stanza))
	return err
}

func (c *kindCluster) SetDNSZone(ctx context.Context, stanza string) error {
	const marker = "# The tests' zone"
	kubectl := []string{"--kubeconfig", c.kubeconfig, "--namespace", "kube-system"}
	corefile, err := Run(ctx, "kubectl", append(kubectl, "get", "configmap", "coredns", "-o", "jsonpath={.data.Corefile}")...)
	if err != nil {
		return err
	}
	corefile, _, _ = strings.Cut(corefile, marker)
	patch := fmt.Sprintf(`{"data": {"Corefile": %q}}`, corefile+"\n"+marker+"\n"+stanza)
	if _, err = Run(ctx, "kubectl", append(kubectl, "patch", "configmap", "coredns", "--patch", patch)...); err == nil {
		_, err = Run(ctx, "kubectl", append(kubectl, "rollout", "restart", "deployment/coredns")...)
	}
	return err
}
