package query

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyLegateItselfLinksACloudSDK(t *testing.T) {
	const sdks, module = `aws-sdk-go|azure-sdk-for-go|cloud\.google\.com`, "github.com/legate-k8s/legate/"
	for path, links := range map[string]bool{
		"cmd/client-acl-init": false, "cmd/server-acl-init": false, "cmd/legate-webhook": false, "cmd/legate": true,
	} {
		packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+path).Output()
		require.NoError(t, err)
		assert.Equal(t, links, regexp.MustCompile(sdks).Match(packages), path)
	}
}
