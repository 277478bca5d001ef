package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/test/harness"
)

func TestHandoverValuesLoadAndRenderUnderNamesThatConsulK8sLeavesFree(t *testing.T) {
	root := harness.Must(harness.Root())(t)
	for name, theirs := range map[string]string{
		"consul-cluster-2": readSample(t, "values-serverless.yaml"),
		"east":             doctorFile(t, "internal", "migrate", "testdata", "full.yaml"),
		"consul-consul":    "global: {enabled: false, acls: {manageSystemACLs: true}}\nexternalServers: {enabled: true, hosts: [consul.example.com]}",
	} {
		command := harness.Must(harness.Legate("legate", "migrate", "-f", "-"))(t)
		command.Stdin = "\ufeff" + strings.ReplaceAll(theirs, "\n", "\r\n")
		result := harness.Must(command.Run(t.Context()))(t)
		require.NoError(t, result.Err())
		assert.Contains(t, result.Output, "Step 1.")

		ours := savedAs(t, result.Stdout)
		assert.Equal(t, name, harness.Must(config.Load(ours))(t).Global.Name)
		helm := harness.Command{Path: harness.Must(harness.Program("helm"))(t), Args: []string{
			"template", "legate", filepath.Join(root, "charts", "legate"), "--namespace", "consul", "--values", ours,
		}}
		rendered := harness.Must(helm.Run(t.Context()))(t)
		require.NoError(t, rendered.Err())
		assert.NotRegexp(t, `(?m)^  name: "?`+name+`-(auth-method|client|dns|server-acl-init)"?$`, rendered.Stdout)
	}
}
