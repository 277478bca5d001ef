//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/e2e/cluster"
	"github.com/legate-k8s/legate/test/harness"
)

// forwardConsulsDomain does what the chart's notes say.
func forwardConsulsDomain(t *testing.T) {
	t.Helper()
	notes := harness.Must(cluster.Run(t.Context(), "helm", "get", "notes", releaseName, "--kubeconfig", clients.Kubeconfig(), "--namespace", release(t).name))(t)
	stanza := regexp.MustCompile(`(?s)consul:53 \{.*?\}`).FindString(notes)
	require.NotEmpty(t, stanza, notes)
	require.NoError(t, clients.SetDNSZone(t.Context(), stanza))
}

func TestAnyPodResolvesAServiceOnAPlainHost(t *testing.T) {
	install(t)
	require.NoError(t, clients.SetDNSZone(t.Context(), ""))
	doctor := newDoctorPod(t)
	await(t, "doctor to miss the stanza", func(context.Context) error {
		report, _ := doctor.run(t, "--timeout", "5s")
		return expect(strings.Contains(report, "does not forward Consul's domain"), "it says:\n%s", report)
	})
	forwardConsulsDomain(t)

	// The servers' node stands for the host: its address is outside this cluster, and no pod is behind the service.
	host := &api.CatalogRegistration{Node: "plain-host", Address: consul.ip, Service: &api.AgentService{Service: "billing", Port: 5432}}
	harness.Must(consul.Catalog().Register(host, nil))(t)
	t.Cleanup(func() { harness.Must(consul.Catalog().Deregister(&api.CatalogDeregistration{Node: host.Node}, nil))(t) })

	ns := newNamespace(t, "")
	spec := newPod("plain")
	spec.Spec.Containers[0].Env = []corev1.EnvVar{downward("HOST_IP", "status.hostIP")}
	pod := ns.start(spec)
	await(t, "the name to resolve", func(context.Context) error {
		answer, err := ns.try(pod, "app", "nslookup -type=A billing.service.consul.")
		_, addresses, _ := strings.Cut(answer, "Name:")
		return errors.Join(err, expect(strings.Contains(addresses, consul.ip), "the answer is %q", answer))
	})

	agent := fmt.Sprintf("export CONSUL_HTTP_ADDR=$HOST_IP:%d; ", contract.HTTPPort)
	for _, write := range []string{"consul services register -name=billing", "consul kv put key value", "consul event -name=deploy"} {
		_, err := ns.try(pod, "app", agent+write)
		assert.ErrorContains(t, err, "Permission denied", write)
	}
	anonymous, _, err := consul.ACL().TokenRead("00000000-0000-0000-0000-000000000002", nil)
	require.NoError(t, err)
	assert.Zero(t, len(anonymous.Policies)+len(anonymous.Roles))
}
