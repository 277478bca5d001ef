package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func eventually(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	require.NoError(t, harness.Await(t.Context(), what, check))
}

func equal[T any](want, got T) error {
	if reflect.DeepEqual(want, got) {
		return nil
	}
	return fmt.Errorf("got %v, want %v", got, want)
}

func podName(ordinal int) string     { return fmt.Sprint("consul-server-", ordinal) }
func serviceName(ordinal int) string { return podName(ordinal) + "-external" }

func serverPod(ordinal int) *corev1.Pod {
	pod := harness.AgentPod(serversNamespace, podName(ordinal))
	pod.Labels = map[string]string{appsv1.StatefulSetPodNameLabel: pod.Name}
	return pod
}

func (c *cluster) startController(t *testing.T) *replica {
	r := &replica{status: freeAddress(t)}
	r.Process = c.start(t, "controller", "--status-listen="+r.status)
	r.awaitReady(t)
	return r
}

func (e *exposure) createPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	return harness.Must(e.Client.CoreV1().Pods(serversNamespace).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
}

func (e *exposure) deletePod(t *testing.T, ordinal int) {
	require.NoError(t, e.Client.CoreV1().Pods(serversNamespace).Delete(t.Context(), podName(ordinal), *metav1.NewDeleteOptions(0)))
}

func (e *exposure) replacePod(t *testing.T, ordinal int) *corev1.Pod {
	e.deletePod(t, ordinal)
	return e.createPod(t, serverPod(ordinal))
}

func (e *exposure) scale(t *testing.T, replicas int) {
	harness.Must(e.Client.AppsV1().StatefulSets(serversNamespace).Patch(t.Context(), "consul-server", types.MergePatchType,
		fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas), metav1.PatchOptions{}))(t)
}

func (e *exposure) service(t *testing.T, ordinal int) *corev1.Service {
	return harness.Must(e.Client.CoreV1().Services(serversNamespace).Get(t.Context(), serviceName(ordinal), metav1.GetOptions{}))(t)
}

func (e *exposure) patchService(t *testing.T, ordinal int, patch string, subresource ...string) {
	harness.Must(e.Client.CoreV1().Services(serversNamespace).Patch(t.Context(), serviceName(ordinal), types.MergePatchType,
		[]byte(patch), metav1.PatchOptions{}, subresource...))(t)
}

// assign plays the cloud.
func (e *exposure) assign(t *testing.T, ordinal int, ingress string) {
	e.patchService(t, ordinal, `{"status": {"loadBalancer": {"ingress": [`+ingress+`]}}}`, "status")
}

func (e *exposure) awaitServices(t *testing.T, ordinals ...int) {
	t.Helper()
	var want []string
	for _, ordinal := range ordinals {
		want = append(want, serviceName(ordinal))
	}
	eventually(t, "the Services", func(ctx context.Context) error {
		list, err := e.Client.CoreV1().Services(serversNamespace).List(ctx, metav1.ListOptions{})
		var got []string
		for _, service := range list.Items {
			got = append(got, service.Name)
		}
		return errors.Join(err, equal(want, got))
	})
}

func (e *exposure) awaitEvent(t *testing.T, ordinal int, reason, text string) {
	t.Helper()
	eventually(t, "the event "+reason, func(ctx context.Context) error {
		list, err := e.Client.CoreV1().Events(serversNamespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + podName(ordinal)})
		if slices.ContainsFunc(list.Items, func(event corev1.Event) bool { return event.Reason == reason && strings.Contains(event.Message, text) }) {
			return nil
		}
		return errors.Join(err, errors.New("the controller's log:\n"+e.controller.Output()))
	})
}

func (e *exposure) awaitAdvertisement(t *testing.T, pod *corev1.Pod) (found contract.Advertisement) {
	t.Helper()
	eventually(t, "the address of "+pod.Name, func(ctx context.Context) error {
		stored, err := e.Client.CoreV1().Pods(serversNamespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		err = json.Unmarshal([]byte(stored.Annotations[contract.AdvertiseAnnotation]), &found)
		return errors.Join(err, equal(string(pod.UID), found.PodUID), equal(found.IP, stored.Annotations[contract.AdvertiseIPAnnotation]))
	})
	return found
}
