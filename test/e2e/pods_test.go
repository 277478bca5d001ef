//go:build e2e

package e2e

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

const (
	// idle ends at once on SIGTERM, which a bare sleep as process 1 would ignore.
	idle = `trap 'exit 0' TERM; sleep 86400 & wait`
	// readOwnToken prints no secret.
	readOwnToken = "consul acl token read -self | grep AccessorID"
)

func shell(name, script string) corev1.Container {
	return corev1.Container{Name: name, Image: appImage, Command: []string{"sh", "-ec", script}}
}

// newPod is labelled app=name. With no containers it gets one, app, that idles.
func newPod(name string, containers ...corev1.Container) *corev1.Pod {
	if len(containers) == 0 {
		containers = []corev1.Container{shell("app", idle)}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{Containers: containers},
	}
}

func templateOf(pod *corev1.Pod) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}

func deploymentOf(pod *corev1.Pod, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: metav1.SetAsLabelSelector(pod.Labels), Template: templateOf(pod)},
	}
}

func statefulSetOf(pod *corev1.Pod) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec:       appsv1.StatefulSetSpec{Selector: metav1.SetAsLabelSelector(pod.Labels), Template: templateOf(pod)},
	}
}

func moveToSpareNode(spec *corev1.PodSpec) {
	spec.NodeSelector = map[string]string{corev1.LabelHostname: clients.spareNode()}
	spec.Tolerations = []corev1.Toleration{{Key: spareTaint, Operator: corev1.TolerationOpExists}}
}

func isInjected(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == contract.InitContainer })
}

// agentName is the name in Consul of a pod's own agent or sidecar.
func agentName(pod *corev1.Pod) string { return clusterName.NodeName(pod.Namespace, pod.Name) }
