//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/migrate"
	"github.com/legate-k8s/legate/test/harness"
)

// printedStep holds the commands that legate migrate printed, untouched.
type printedStep struct{ title, forward, back string }

// operator has a shell with the tools, the kubeconfig and legate's values.
type operator struct {
	*testing.T
	dir   string
	steps []printedStep
}

func newOperator(t *testing.T, theirValues, release, namespace string) operator {
	t.Helper()
	result := harness.Run(t, "legate", "migrate", "-f", theirValues, "--release", release, "--namespace", namespace, "--chart", chartPath())
	require.NoError(t, result.Err())
	o := operator{T: t, dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(o.dir, migrate.ValuesFile), []byte(result.Stdout), 0o600))

	var commands *string
	for line := range strings.Lines(strings.Replace(result.Output, result.Stdout, "", 1)) {
		switch {
		case strings.HasPrefix(line, "Step "):
			o.steps = append(o.steps, printedStep{title: strings.TrimSpace(line)})
			commands = &o.steps[len(o.steps)-1].forward
		case strings.HasPrefix(line, "  Way back"):
			commands = &o.steps[len(o.steps)-1].back
		case strings.HasPrefix(line, "    ") && commands != nil:
			*commands += line
		}
	}
	return o
}

func (o operator) try(script string) (string, error) {
	o.Helper()
	cmd := exec.CommandContext(o.Context(), "sh", "-c", script)
	tools := filepath.Dir(harness.Must(harness.Binary("server-acl-init"))(o))
	cmd.Dir, cmd.Env = o.dir, []string{
		"PATH=" + tools + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + o.dir,
		"KUBECONFIG=" + clients.Kubeconfig(), "CONSUL_HTTP_ADDR=https://" + consul.address,
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (o operator) paste(what, script string) {
	o.Helper()
	require.NotEmpty(o, script, what)
	began := time.Now()
	output, err := o.try(script)
	require.NoError(o, err, "%s\n%s\n%s", what, script, output)
	o.Logf("%s in %s", what, time.Since(began).Round(time.Second))
}

// do and undo count from 1, as the steps do.
func (o operator) do(number int) {
	o.Helper()
	o.paste("did "+o.steps[number-1].title, o.steps[number-1].forward)
}

func (o operator) undo(number int) {
	o.Helper()
	o.paste("undid "+o.steps[number-1].title, o.steps[number-1].back)
}
