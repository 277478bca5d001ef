package webhook

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/legate-k8s/legate/internal/contract"
)

func TestClientCertificateGoesToWhatCallsTheServers(t *testing.T) {
	const values = "global: {tls: {clientCert: {secretName: c}, clientKey: {secretName: c}}}\n"
	for _, c := range []struct {
		values, pod string
		toApp       bool
	}{{values, appPod, true}, {values + "client: {enabled: true}", appPod, false}, {values, sidecarPod, false}} {
		p := inject(t, c.values, c.pod)
		assert.Equal(t, "/consul/client-cert/tls.key", variables(p.Spec.InitContainers[0])["CONSUL_CLIENT_KEY"])
		assert.Contains(t, mounts(p.Spec.InitContainers[0]), contract.ClientCertDir)
		assert.Equal(t, c.toApp, variables(p.Spec.Containers[0])["CONSUL_CLIENT_CERT"] != "")
		assert.Equal(t, c.toApp, mounts(p.Spec.Containers[0])[contract.ClientCertDir] != "")
	}
}

func TestInitContainerReachesTheAgentsDataOnlyForRotation(t *testing.T) {
	const values = "global: {gossipEncryption: {secretName: s, secretKey: k, rotation: {enabled: true}}}"
	own := withContainer("command: [consul, agent, -data-dir=/data/], volumeMounts: [{name: mine, mountPath: /data}]")
	for podYAML, volume := range map[string]string{sidecarPod: contract.DataVolume, own: "mine", agentPod: "", appPod: ""} {
		assert.Equal(t, volume, mounts(inject(t, values, podYAML).Spec.InitContainers[0])[contract.DataDir])
	}
	assert.NotContains(t, mounts(inject(t, "", sidecarPod).Spec.InitContainers[0]), contract.DataDir)
}
