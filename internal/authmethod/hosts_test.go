package authmethod

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAddressesThatMeanSomethingElseToConsulAreNotTried(t *testing.T) {
	clusterIPs := []string{"10.96.0.1", "fd00::1"}
	for address, want := range map[string]string{
		"https://kubernetes.default.svc":            "the cluster that Consul itself",
		"Kubernetes.Default.svc.cluster.local.:443": "the cluster that Consul itself",
		"kubernetes":                 "the cluster that Consul itself",
		"10.96.0.1:443":              "the cluster that Consul itself",
		"[fd00::1]:443":              "the cluster that Consul itself",
		"https://127.0.0.1:6443":     "its own machine",
		"[::1]:6443":                 "its own machine",
		"0.0.0.0:6443":               "its own machine",
		"https://api.localhost:6443": "its own machine",
		"http://api.example.com":     "not an https",
		"":                           "not an https",
		"https://kubernetes.default.example.com:6443":       "",
		"https://kubernetes.example.com/k8s/clusters/c-m1/": "",
		"10.96.0.10:6443": "",
	} {
		got := objection(hostURL(address), clusterIPs, false)
		assert.Contains(t, got, want, address)
		assert.Equal(t, want == "", got == "", address)
	}
}

func TestLoopbackIsTriedOnlyWhenEveryServerIsOnIt(t *testing.T) {
	assert.Empty(t, objection("https://127.0.0.1:6443", nil, allLoopback([]string{"http://localhost:8500", "unix:///run/consul.sock"})))
	assert.NotEmpty(t, objection("https://127.0.0.1:6443", nil, allLoopback([]string{"http://localhost:8500", "https://consul.example.com:8501"})))
}
