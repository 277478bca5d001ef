//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func TestAgentsOwnDefinitions(t *testing.T) {
	install(t)
	subtests(t, map[string]func(*testing.T){
		"AnnotatedServiceFollowsItsCheckAndMetricsArrive": annotatedServiceFollowsItsCheckAndMetricsArrive,
		"ConfigMapTakesEffectWithoutARestart":             configMapTakesEffectWithoutARestart,
		"WhatStopsThePodIsNamed":                          whatStopsThePodIsNamed,
	})
}

func annotatedPod(name, script string, annotations map[string]string) *corev1.Pod {
	pod := newPod(name, shell("app", script))
	for key, value := range annotations {
		pod.Annotations[contract.Prefix+key] = value
	}
	return pod
}

// awaitInstance waits for a service's only instance to have that status and those tags.
func awaitInstance(t *testing.T, service, status string, tags ...string) (entry *api.ServiceEntry) {
	t.Helper()
	await(t, fmt.Sprint(service, " to be ", status, " with tags ", tags), func(context.Context) error {
		entries, _, err := consul.Health().Service(service, "", false, nil)
		if err != nil || len(entries) != 1 {
			return errors.Join(err, fmt.Errorf("it has %d instances", len(entries)))
		}
		entry = entries[0]
		got := entry.Checks.AggregatedStatus()
		return expect(len(entry.Checks) == 2 && got == status && slices.Equal(entry.Service.Tags, tags), "it is %s with tags %v", got, entry.Service.Tags)
	})
	return entry
}

func annotatedServiceFollowsItsCheckAndMetricsArrive(t *testing.T) {
	ns := newNamespace(t, contract.InjectSidecar)
	pod := ns.start(annotatedPod("web", "echo ok >/tmp/healthz; httpd -p 8080 -h /tmp; "+idle, map[string]string{
		"service-port": "8080", "service-tags": "blue,v2", "service-meta": "team=shop",
		"service-check": "/healthz", "service-check-interval": "1s",
		"extra-config": `{"telemetry": {"statsd_address": "127.0.0.1:8125"}, "ui_config": {"enabled": true}}`,
	}))
	service := awaitInstance(t, "default-"+ns.name, api.HealthPassing, "blue", "v2").Service
	assert.Equal(t, fmt.Sprint(pod.Status.PodIP, 8080, "shop"), fmt.Sprint(service.Address, service.Port, service.Meta["team"]))
	ns.sh(pod, "rm /tmp/healthz")
	awaitInstance(t, service.Service, api.HealthCritical, "blue", "v2")

	assert.Contains(t, ns.sh(pod, "wget -qO- http://127.0.0.1:8500/ui/"), "<title>Consul")

	listener := filepath.Join(t.TempDir(), "statsd")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", listener, "./testdata/statsd")
	build.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	require.NoError(t, build.Run())
	harness.Must(clients.kubectl(t.Context(), "cp", "-c", "app", listener, ns.name+"/"+pod.Name+":/tmp/statsd"))(t)
	assert.Regexp(t, `consul\.\S+:[\d.]+\|`, ns.sh(pod, "chmod +x /tmp/statsd; /tmp/statsd"))
}

func configMapTakesEffectWithoutARestart(t *testing.T) {
	ns := newNamespace(t, contract.InjectSidecar)
	service := "default-" + ns.name
	definition := func(tag string) string {
		return fmt.Sprintf(`{"service": {"name": %q, "tags": [%q], "check": {"args": ["/consul/definitions/check.sh"], "interval": "2s", "timeout": "20s"}}}`, service, tag)
	}
	configMaps := clients.CoreV1().ConfigMaps(ns.name)
	configMap := harness.Must(configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "defs"}, Data: map[string]string{
		"service.json": definition("first"),
		"check.sh":     "#!/bin/sh\nexit 0\n",
		"watch.hcl":    fmt.Sprintf(`watches = [{type = "service", service = %q, args = ["sh", "-c", "cat >>/consul/data/fired"]}]`, service),
	}}, metav1.CreateOptions{}))(t)
	pod := ns.start(annotatedPod("web", idle, map[string]string{"config-map": configMap.Name}))
	awaitInstance(t, service, api.HealthPassing, "first")

	save := func() {
		configMap = harness.Must(configMaps.Update(t.Context(), configMap, metav1.UpdateOptions{}))(t)
	}
	// The kubelet refreshes a pod's volumes when the pod changes, and otherwise once a minute.
	nudged := func(check func() error) func(context.Context) error {
		return func(ctx context.Context) error {
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"example.test/nudge": "%d"}}}`, time.Now().Unix()/2)
			_, err := ns.pods().Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			return errors.Join(err, check())
		}
	}
	configMap.Data["service.json"] = definition("second")
	save()
	await(t, "the watch to fire on the edit", nudged(func() error {
		_, err := ns.try(pod, contract.SidecarContainer, "grep -q second /consul/data/fired")
		return err
	}))
	awaitInstance(t, service, api.HealthPassing, "second")

	delete(configMap.Data, "service.json")
	save()
	await(t, "the service to go", nudged(func() error {
		instances, _, err := consul.Catalog().Service(service, "", nil)
		return errors.Join(err, expect(len(instances) == 0, "it is still there"))
	}))
	for _, status := range ns.awaitPod(pod.Name, "ready", isReady).Status.InitContainerStatuses {
		assert.Zero(t, status.RestartCount, status.Name)
	}
}

func whatStopsThePodIsNamed(t *testing.T) {
	ns := newNamespace(t, contract.InjectSidecar)
	_, err := ns.pods().Create(t.Context(), annotatedPod("top", idle, map[string]string{"extra-config": `{"telemetri": {}}`}), metav1.CreateOptions{})
	require.ErrorContains(t, err, "Did you mean telemetry?")

	for says, pod := range map[string]*corev1.Pod{
		"statsd_host":       annotatedPod("nested", idle, map[string]string{"extra-config": `{"telemetry": {"statsd_host": "127.0.0.1:1"}}`}),
		"may register only": annotatedPod("foreign", idle, map[string]string{"service-name": "another"}),
	} {
		ns.awaitPod(ns.create(pod).Name, "stopped with a message about "+says, func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(status corev1.ContainerStatus) bool {
				last := status.LastTerminationState.Terminated
				return last != nil && strings.Contains(last.Message, says)
			})
		})
	}
}
