package serverlist

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

func TestServersAreSentOnlyToThisReleasesAgentsAtTheirOwnAddresses(t *testing.T) {
	join := contract.List{"servers.test:8301"}
	for name, c := range map[string]struct {
		settings contract.Init
		want     string
	}{
		"host port":          {contract.Init{Cluster: "ours", Join: join, GossipPort: 22000, Advertise: "$(HOST_IP)"}, "192.0.2.1:22000"},
		"pod address":        {contract.Init{Cluster: "ours", Join: join, GossipPort: 8301, Advertise: "$(POD_IP)"}, "[2001:db8::1]:8301"},
		"a chosen address":   {contract.Init{Cluster: "ours", Join: join, GossipPort: 8301, Advertise: "198.51.100.1"}, "[2001:db8::1]:8301"},
		"another release":    {contract.Init{Cluster: "theirs", Join: join, GossipPort: 8301}, ""},
		"no agent":           {contract.Init{Cluster: "ours"}, ""},
		"joins on its own":   {contract.Init{Cluster: "ours", GossipPort: 8301}, ""},
		"an impossible port": {contract.Init{Cluster: "ours", Join: join, GossipPort: 70000}, ""},
	} {
		address, ok := gossipAddress(&corev1.Pod{
			Spec:   corev1.PodSpec{InitContainers: []corev1.Container{{Name: contract.InitContainer, Args: c.settings.Args()}}},
			Status: corev1.PodStatus{HostIP: "192.0.2.1", PodIP: "2001:db8::1"},
		}, "ours")
		if assert.Equal(t, c.want != "", ok, name) && ok {
			assert.Equal(t, c.want, address.String(), name)
		}
	}
}
