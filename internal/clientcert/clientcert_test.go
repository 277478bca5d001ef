package clientcert

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// The webhook's selector is case-sensitive, so the key must go no further than it does.
func TestOnlyAnExactLabelGetsTheKey(t *testing.T) {
	for label, want := range map[string]bool{"enabled": true, "sidecar": true, "Enabled": false, "disabled": false, "": false} {
		assert.Equal(t, want, Wants(&metav1.ObjectMeta{Labels: map[string]string{contract.InjectLabel: label}}), label)
	}
}
