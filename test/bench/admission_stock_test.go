package bench

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// stockHandler is the baseline, written as controller-runtime's docs teach:
// decode a Pod, change it, marshal it and diff. It adds less than legate does,
// validates nothing, and neither logs nor counts.
func stockHandler() http.Handler {
	log.SetLogger(logr.Discard())
	decoder := admission.NewDecoder(scheme.Scheme)
	return &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		var pod corev1.Pod
		if err := decoder.Decode(request, &pod); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		stockMutation(&pod)
		changed, err := json.Marshal(&pod)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		return admission.PatchResponseFromRaw(request.Object.Raw, changed)
	})}
}

func stockMutation(pod *corev1.Pod) {
	mount := corev1.VolumeMount{Name: "consul-login", MountPath: "/consul/login"}
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		container.VolumeMounts = append(container.VolumeMounts, mount)
		container.Env = append(container.Env,
			corev1.EnvVar{Name: "CONSUL_HTTP_ADDR", Value: "https://consul.example.com:8501"},
			corev1.EnvVar{Name: "CONSUL_HTTP_TOKEN_FILE", Value: "/consul/login/acl-token"},
			corev1.EnvVar{Name: "CONSUL_CACERT", Value: "/consul/login/ca.pem"})
	}
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{
		Name: "client-acl-init", Image: "client-acl-init", Command: []string{"/client-acl-init"}, VolumeMounts: []corev1.VolumeMount{mount},
	})
	for _, name := range []string{"consul-login", "consul-aclconfig"} {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
}
