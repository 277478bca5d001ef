package harness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestVariablesExpandAsInAKubelet(t *testing.T) {
	env := map[string]string{"A": "1", "B": "$(A)"}
	for text, want := range map[string]string{
		"$(A)-$(A)":   "1-1",
		"$(B)":        "$(A)",
		"$(UNKNOWN)":  "$(UNKNOWN)",
		"$$(A)":       "$(A)",
		"$$$(A)":      "$1",
		"$$$$":        "$$",
		"$A ${A} $(A": "$A ${A} $(A",
		"$":           "$",
	} {
		assert.Equal(t, want, expand(text, env), text)
	}
}

func TestPathsLeadToTheContainersOwnMounts(t *testing.T) {
	pod := &Pod{dir: "/p"}
	container := &corev1.Container{Name: "c", VolumeMounts: []corev1.VolumeMount{
		{Name: "outer", MountPath: "/data"}, {Name: "inner", MountPath: "/data/in"},
	}}
	for text, want := range map[string]string{
		"-dir=/data":               "-dir=/p/volumes/outer",
		`cat "/data/in/x" /data/y`: `cat "/p/volumes/inner/x" /p/volumes/outer/y`,
		"/consul/login/acl-token":  "/p/containers/c/consul/login/acl-token",
		"/database /bin/sh":        "/database /bin/sh",
		"https://host/data":        "https://host/data",
	} {
		assert.Equal(t, want, pod.rewritePaths(container, text), text)
	}
}
