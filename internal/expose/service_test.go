package expose

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAServiceThatWasAServersMayBeRemoved(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "consul", UID: "set"}}
	label, owner := map[string]string{exposesLabel: "consul"}, []metav1.OwnerReference{{UID: "set"}}
	ours := func(meta metav1.ObjectMeta) bool { return isMadeFor(set, &corev1.Service{ObjectMeta: meta}) }

	assert.True(t, ours(metav1.ObjectMeta{Name: "consul-3-external", Labels: label, OwnerReferences: owner}))
	assert.False(t, ours(metav1.ObjectMeta{Name: "consul-3-external", Labels: label}), "handed over ahead of its server")
	assert.False(t, ours(metav1.ObjectMeta{Name: "consul-3-external", OwnerReferences: owner}), "taken back")
	assert.False(t, ours(metav1.ObjectMeta{Name: "consul-ui", Labels: label, OwnerReferences: owner}), "a copy")
}
