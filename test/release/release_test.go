//go:build release

// Package release tests what users get: the artefacts, outside the checkout.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const module = "github.com/legate-k8s/legate"

// place is a directory to run programs in, with further variables.
type place struct {
	*testing.T
	dir string
	env []string
}

func (p place) try(program string, args ...string) (string, error) {
	cmd := exec.CommandContext(p.Context(), program, args...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), p.env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (p place) run(program string, args ...string) string {
	p.Helper()
	output, err := p.try(program, args...)
	require.NoError(p, err, output)
	return output
}

func (p place) requireWorkingBinaries(dir string) {
	p.Helper()
	for _, binary := range []string{"legate", "client-acl-init", "server-acl-init"} {
		assert.Contains(p, p.run(filepath.Join(dir, binary), "--version"), contract.Version)
	}
	assert.Contains(p, p.run(filepath.Join(dir, "legate"), "inject", "--config", p.sample("values-serverless.yaml"), "-f", p.sample("pod-small.json")),
		contract.InitContainer)
}

func (p place) sample(name string) string { return harness.Must(harness.Sample(name))(p) }

// It installs the last commit, not the working tree.
func TestGoInstallFromAGitURL(t *testing.T) {
	root, dir := harness.Must(harness.Root())(t), t.TempDir()
	outside := place{t, dir, []string{
		"GOBIN=" + dir, "GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + dir + "/origin.insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}}
	commit := strings.TrimSpace(outside.run("git", "-C", root, "rev-parse", "HEAD"))
	outside.run("git", "init", "--quiet", "--bare", "--initial-branch", "main", "origin")
	outside.run("git", "-C", "origin", "fetch", "--quiet", "--update-shallow", root, "HEAD:refs/heads/main")
	for _, binary := range []string{"legate", "client-acl-init", "server-acl-init"} {
		outside.run("go", "install", "-ldflags=-s -w", module+"/cmd/"+binary+"@"+commit)
	}
	outside.requireWorkingBinaries(dir)
}

func TestReleaseWorksOutsideTheCheckout(t *testing.T) {
	script, dir := filepath.Join(harness.Must(harness.Root())(t), "hack", "release.sh"), t.TempDir()
	name := "legate_" + contract.Version + "_" + runtime.GOOS + "_" + runtime.GOARCH
	bin := filepath.Join(dir, name)
	outside := place{t, dir, []string{
		"PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH, "PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"),
	}}

	refusal, err := outside.try(script, "v99.0.0", dir)
	require.Error(t, err)
	assert.Contains(t, refusal, "is not at 99.0.0")

	outside.run(script, "v"+contract.Version, dir)
	chart := "legate-" + contract.Version + ".tgz"
	checked := outside.run("shasum", "-c", "SHA256SUMS")
	assert.Equal(t, len(harness.Must(os.ReadDir(dir))(t))-1, strings.Count(checked, ": OK"))

	rendered := outside.run("helm", "template", "legate", chart, "--values", outside.sample("values-serverless.yaml"))
	assert.Contains(t, rendered, "kind: MutatingWebhookConfiguration")
	assert.Contains(t, rendered, "client-acl-init:"+contract.Version)

	outside.run("tar", "-xzf", name+".tar.gz")
	outside.requireWorkingBinaries(bin)
	assert.Contains(t, outside.run("kubectl", "legate", "inject", "--help"), "kubectl legate inject --config")
	assert.Contains(t, outside.run("kubectl", "__complete", "legate", "inject", "-o", ""), "json")
	assert.Contains(t, outside.run(filepath.Join(bin, "legate"), "completion", "bash"), "__start_legate")
}
