package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/legate-k8s/legate/test/harness"
)

func TestStateController(t *testing.T) {
	t.Parallel()
	c := newStateCluster(t)
	before := consulContents(t, c.api)
	// The controller would probe the sample's port, where this machine may have a database.
	text := string(harness.Must(os.ReadFile(harness.Must(harness.Sample("state.yaml"))(t)))(t))
	sample := c.create(strings.ReplaceAll(text, "127.0.0.1:5432", harness.Addr(harness.Must(harness.FreePort())(t))))

	controller := c.startController(false)
	c.awaitReason("KeyValue/orders-pool-size", "Applied")
	for _, source := range []string{"ACLPolicy/orders-reader", "ACLRole/reporting", "ACLToken/nightly-report"} {
		assert.Contains(t, c.awaitReason(source, "ACLsDisabled").Conditions[0].Message, "state.acls.enabled")
	}
	assert.NotContains(t, consulContents(t, c.api), "acl/policies orders-reader")
	controller.Stop()

	controller = c.startController(true)
	for _, source := range sample {
		assert.NotEmpty(t, c.awaitReason(source, "Applied").ID, source)
	}
	secret := c.secret("nightly-report")
	for _, step := range []struct {
		name string
		run  func(*stateCluster)
	}{
		{"ShowsUsefulColumns", (*stateCluster).showsUsefulColumns},
		{"KeepsTokensInTheirSecrets", (*stateCluster).keepsTokensInTheirSecrets},
		{"RepairsDriftAndSaysSo", (*stateCluster).repairsDriftAndSaysSo},
		{"LetsOneBadObjectHarmNoOther", (*stateCluster).letsOneBadObjectHarmNoOther},
		{"RunsChecks", (*stateCluster).runsChecks},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(c.in(t)) })
	}

	c.consul.Servers[0].Kill()
	c.delete(sample...)
	assert.Contains(t, c.awaitReason("KeyValue/orders-pool-size", "RemovalBlocked").Conditions[0].Message,
		`kubectl patch keyvalue.legate.consul orders-pool-size --type=merge -p '{"metadata":{"finalizers":null}}'`)
	c.patch("KeyValue/orders-pool-size", `{"metadata":{"finalizers":null}}`)
	c.awaitGone("KeyValue/orders-pool-size")
	require.NoError(t, c.consul.Servers[0].Start())
	c.awaitGone(sample...)
	require.NotNil(t, c.key("orders/pool-size"), "an object that was let go by hand leaves its key")
	assert.Contains(t, c.declare().apply("--prune", "--allow-empty"), "Plan: 1 to delete.", "the CLI can act for the controller's owner")
	assert.Equal(t, before, consulContents(t, c.api))
	assert.NotContains(t, controller.Output(), secret)

	c.awaitReason(c.create(stateDocument("KeyValue", "left", "key: left"))[0], "Applied")
	controller.Stop()
	c.helm("uninstall", "legate", "--wait", "--timeout", "2m")
	c.awaitReason("KeyValue/left", "Applied")
}

func (c *stateCluster) showsUsefulColumns() {
	body := harness.Must(c.kube.Client.CoreV1().RESTClient().Get().AbsPath("/apis/legate.consul/v1alpha1/externalservices").
		SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").DoRaw(c.Context()))(c)
	var table metav1.Table
	require.NoError(c, json.Unmarshal(body, &table))
	assert.Equal(c, "[orders-db True Applied 127.0.0.1 5432 external-orders-db/orders-db]", fmt.Sprint(table.Rows[0].Cells[:6]))
}

func (c *stateCluster) keepsTokensInTheirSecrets() {
	generated := c.secret("nightly-report")
	pair, _, err := harness.Must(c.consul.ClientFor(generated))(c).KV().Get("orders/pool-size", nil)
	require.NoError(c, err)
	assert.Equal(c, "20", string(pair.Value))
	secrets := c.kube.Client.CoreV1().Secrets(stateNamespace)
	require.NoError(c, secrets.Delete(c.Context(), "nightly-report", metav1.DeleteOptions{}))
	c.await("the Secret to be written again", func() bool { return c.secret("nightly-report") == generated })

	given := uuid.NewString()
	harness.Must(secrets.Create(c.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, StringData: map[string]string{"token": given},
	}, metav1.CreateOptions{}))(c)
	tokens := c.create(
		stateDocument("ACLToken", "given", "secretFrom: {secretName: theirs}"),
		stateDocument("ACLToken", "theirs", ""),
		stateDocument("ACLToken", "thief", "secretFrom: {file: "+c.consul.TokenFile+"}"))
	self, _, err := c.api.ACL().TokenRead(c.awaitReason(tokens[0], "Applied").ID, nil)
	require.NoError(c, err)
	assert.Equal(c, given, self.SecretID)
	assert.Contains(c, c.awaitReason(tokens[1], "Failed").Conditions[0].Message, "exists, and is not this token's")
	assert.Contains(c, c.awaitReason(tokens[2], "Failed").Conditions[0].Message, "the controller reads no file")
	c.delete(tokens...)
	c.awaitGone(tokens...)
	assert.Equal(c, given, c.secret("theirs"))
}

func (c *stateCluster) repairsDriftAndSaysSo() {
	c.put("orders/pool-size", "999")
	harness.Must(c.api.ACL().PolicyDelete(c.awaitReason("ACLPolicy/orders-reader", "Applied").ID, nil))(c)
	c.awaitEvent("orders-pool-size", "DriftRepaired", `key "orders/pool-size": value, flags`)
	c.awaitEvent("reporting", "DriftRepaired", "policies")
	pair, _, err := harness.Must(c.consul.ClientFor(c.secret("nightly-report")))(c).KV().Get("orders/pool-size", nil)
	require.NoError(c, err)
	assert.Equal(c, "20", string(pair.Value))
}

func (c *stateCluster) letsOneBadObjectHarmNoOther() {
	// An object that the controller could not decode would keep it from listing any.
	for source, spec := range map[string]string{
		"KeyValue/orders-pool-size": `{"flags": 18446744073709551616}`,
		"PreparedQuery/orders":      `{"service": {"failover": {"nearestN": 4294967296}}}`,
		"ExternalService/orders-db": `{"port": 4294967296}`,
	} {
		err := c.objects.Patch(c.Context(), stateObject(source), client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`)))
		assert.True(c, apierrors.IsInvalid(err), "%s: %v", source, err)
	}

	c.put("theirs", "theirs")
	sources := c.create(
		stateDocument("KeyValue", "good", "key: first"),
		stateDocument("KeyValue", "taken", "key: theirs, value: ours"),
		stateDocument("KeyValue", "a-copy", "key: orders/pool-size"),
		stateDocument("KeyValue", "reserved", "key: legate/x/gossip-key"),
		stateDocument("ACLPolicy", "typo", "rules: [{resource: keys_prefix, segment: a, disposition: read}]"),
		stateDocument("ACLRole", "dangling", "policies: [typo]"))
	for i, reason := range []string{"Applied", "Unowned", "Invalid", "Invalid", "Invalid", "Failed"} {
		c.awaitReason(sources[i], reason)
	}
	c.awaitEvent("typo", "Invalid", "Did you mean key_prefix?")
	assert.Equal(c, "theirs 20", string(c.key("theirs").Value)+" "+string(c.key("orders/pool-size").Value))

	c.patch("KeyValue/good", `{"spec": {"key": "/broken"}}`)
	c.awaitReason("KeyValue/good", "Invalid")
	assert.NotNil(c, c.key("first"), "a bad edit removes nothing")
	c.patch("KeyValue/good", `{"spec": {"key": "second"}}`)
	c.awaitReason("KeyValue/good", "Applied")
	assert.Nil(c, c.key("first"))

	c.patch("KeyValue/taken", `{"metadata": {"annotations": {"legate.consul/adopt": "true"}}}`)
	c.awaitReason("KeyValue/taken", "Applied")
	assert.Equal(c, "ours", string(c.key("theirs").Value))
	c.delete(sources...)
	c.awaitGone(sources...)
	assert.NotNil(c, c.key("orders/pool-size"), "a refused copy takes nothing with it")
}

func (c *stateCluster) runsChecks() {
	c.awaitStatus("orders-db", api.HealthCritical)
	listener := harness.Must(new(net.ListenConfig).Listen(c.Context(), "tcp", harness.Addr(0)))(c)
	defer listener.Close()
	c.patch("ExternalService/orders-db", fmt.Sprintf(`{"spec": {"checks": [{"name": "accepts-connections", "tcp": %q}]}}`, listener.Addr()))
	c.awaitStatus("orders-db", api.HealthPassing)
}
