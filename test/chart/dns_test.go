package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestDNSTokenGoesWhereTheAgentsVersionTakesIt(t *testing.T) {
	for values, want := range map[string]string{
		"global: {image: 'hashicorp/consul:1.14.11'}":              "default",
		"global: {image: 'mirror.test:5000/consul'}":               "default",
		"global: {image: 'hashicorp/consul:1.17.0-ubi@sha256:ab'}": "dns",
		"client: {image: 'mirror.test:5000/consul:1.22'}":          "dns",
		"dns: {tokenKey: dns}":                                     "dns",
		"global: {acls: {manageSystemACLs: false}}":                "",
	} {
		rendered := render(t, sample(t), "dns: {enabled: true, clusterIP: 10.96.0.53}", values)
		pod := corev1.Pod{Spec: get[appsv1.DaemonSet](rendered, "DaemonSet", "client").Spec.Template.Spec}
		assert.Equal(t, want, initSettings(t, &pod).DNSTokenKey, values)
		assert.Equal(t, "10.96.0.53", get[corev1.Service](rendered, "Service", "dns").Spec.ClusterIP)
		assert.True(t, rendered.values().DNSEnabled(), "server-acl-init reads it too")
	}
}

func TestDNSNeedsTheNodeAgents(t *testing.T) {
	assert.Contains(t, template(t, sample(t), "dns: {enabled: true}\nclient: {enabled: false}").Output, "set client.enabled too")
	assert.False(t, render(t, sample(t), "dns: {enabled: '-'}\nglobal: {enabled: true}\nclient: {enabled: false}").values().DNSEnabled())
}
