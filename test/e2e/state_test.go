//go:build e2e

package e2e

import (
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/test/harness"
)

func TestDeclaredStateReachesReadyAndLeavesWithItsObjects(t *testing.T) {
	install(t)
	upgrade(t, "--set", "state.enabled=true,state.acls.enabled=true")
	kubectl := func(args ...string) string { return harness.Must(clients.kubectl(t.Context(), args...))(t) }
	sample := samplePath("state.yaml")

	kubectl("wait", "--for=condition=Established", "--timeout=3m", "customresourcedefinitions", "--all")
	kubectl("apply", "--filename", sample)
	kubectl("wait", "--for=condition=Ready", "--timeout=3m", "--filename", sample)
	assert.Regexp(t, `keyvalue.legate.consul/orders-pool-size +True +Applied +orders/pool-size`, kubectl("get", "legate"))

	secret := harness.Must(clients.CoreV1().Secrets(releaseNamespace).Get(t.Context(), "nightly-report", metav1.GetOptions{}))(t)
	asReporter := &api.QueryOptions{Token: string(secret.Data["token"])}
	pair, _, err := consul.KV().Get("orders/pool-size", asReporter)
	require.NoError(t, err)
	assert.Equal(t, "20", string(pair.Value))
	instances, _, err := consul.Catalog().Service("orders-db", "primary", asReporter)
	require.NoError(t, err)
	assert.Len(t, instances, 1)

	kubectl("delete", "--timeout=3m", "--filename", sample)
	_, _, err = consul.KV().Get("orders/pool-size", asReporter)
	assert.ErrorContains(t, err, "ACL not found")
	pair, _, err = consul.KV().Get("orders/pool-size", nil)
	require.NoError(t, err)
	assert.Nil(t, pair)
	upgrade(t)
}
