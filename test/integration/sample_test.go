package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// The pod is only validated: the sample's addresses are not ours to dial.
func TestSampleValuesInjectOfflineAsTheyStand(t *testing.T) {
	t.Parallel()
	result := harness.Run(t, "legate", "inject",
		"--config", harness.Must(harness.Sample("values-serverless.yaml"))(t),
		"-f", harness.Must(harness.Sample("client-daemonset.yaml"))(t))
	require.NoError(t, result.Err())

	kube, namespace := podKube(t), uniqueName("offline")
	require.NoError(t, kube.CreateNamespace(t.Context(), namespace, nil, nil))
	require.NoError(t, kube.EnsureServiceAccount(t.Context(), namespace, "consul-client"))
	pod := harness.Must(dryRun(t, kube, podOf(t, result.Stdout, namespace)))(t)

	require.Len(t, pod.Spec.InitContainers, 1)
	assert.Subset(t, pod.Spec.InitContainers[0].Args, []string{
		"-server-address=consul.example.com",
		"-retry-join=consul.example.com:9301",
		"-acl-auth-method=consul-cluster-2-k8s-component-auth-method",
	})
	assert.ElementsMatch(t, []string{"8301/TCP", "8301/UDP"}, hostPorts(pod))
}

func TestSampleValuesWorkGivenOnlyAddressesCAAndToken(t *testing.T) {
	t.Parallel()
	kube := podKube(t)
	consul := harness.NewConsul(t, harness.ConsulOptions{NoGossipEncryption: true, NoAutoEncrypt: true})
	server := consul.Servers[0]

	values := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(values, harness.Must(harness.MergeYAML(readSample(t, "values-serverless.yaml"), fmt.Sprintf(`
global: {tls: {caCert: {file: %q}}, acls: {bootstrapToken: {file: %q}}}
client: {join: [%q]}
externalServers: {hosts: [%s], httpsPort: %d, k8sAuthMethodHost: %q}`,
		consul.CAFile, consul.TokenFile, harness.Addr(server.SerfPort), harness.Loopback, server.Port, kube.URL)))(t), 0o600))

	s := site{harness.Must(harness.StartInstall(t.Context(), kube, consul, "consul-cluster-2", values))(t), uniqueName("sample")}
	t.Cleanup(s.Close)
	require.NoError(t, s.OptIn(t.Context(), s.namespace, contract.InjectEnabled, nil))
	harness.Must(s.Register(t.Context()))(t)

	t.Run("a workload logs in", func(t *testing.T) {
		pod := s.app(t)
		require.NoError(t, pod.Init(t.Context()))
		assert.Equal(t, "consul-cluster-2-k8s-component-auth-method", s.requireToken(t, pod, "app").AuthMethod)
	})

	t.Run("an agent is alive at its node's address", func(t *testing.T) {
		spec, _ := s.agentPod(t)
		pod := s.create(t, spec)
		assert.Equal(t, s.Node.IP, s.runAgent(t, pod, "consul", s.nodeName(pod)).Addr)
	})

	// It names itself after its node, which only a listed node agent may do.
	t.Run("so is the sample DaemonSet's, once it is listed", func(t *testing.T) {
		require.NoError(t, kube.EnsureServiceAccount(t.Context(), s.namespace, "consul-client"))
		harness.Must(s.Register(t.Context(), "-node-agent", s.namespace+"/consul-client"))(t)
		pod := s.create(t, podOf(t, readSample(t, "client-daemonset.yaml"), s.namespace))

		member := s.runAgent(t, pod, "consul", s.Node.Name)
		assert.Equal(t, s.Node.IP, member.Addr)
		assert.EqualValues(t, contract.GossipPort, member.Port)
	})
}
