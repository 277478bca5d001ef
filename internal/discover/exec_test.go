package discover

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/discover/query"
)

func script(t *testing.T, body string) string {
	path := filepath.Join(t.TempDir(), "servers")
	require.NoError(t, os.WriteFile(path, []byte(body), 0o600))
	return "exec=sh " + path
}

func TestAProgramsAddressesAreSortedAndGivenOnce(t *testing.T) {
	assert.Equal(t, "192.0.2.2 192.0.2.10 192.0.2.10:9301 2001:db8::1 [2001:db8::2]:8301",
		found(t, script(t, `printf '192.0.2.10 2001:db8::1\r\n192.0.2.2 192.0.2.10:9301\n[2001:db8::2]:8301 192.0.2.2'; echo chatter >&2`)))
	requireNoMatch(t, "exec=true")
}

func TestACommandMeetsNoShell(t *testing.T) {
	assert.Equal(t, "192.0.2.1", found(t, script(t, `[ "$1 $2" = '$HOME; *' ] && echo 192.0.2.1`)+" $HOME; *"))
}

func TestAProgramsFailureIsExplainedWithoutItsArguments(t *testing.T) {
	message := failure(t, script(t, `echo 192.0.2.1; echo "refused ${1#*=}" >&2; exit 4`)+" --password=hunter2hunter2")
	assert.Contains(t, message, "exit status 4 (it said: refused (hidden))")
	assert.NotContains(t, failure(t, script(t, "echo 192.0.2.1 hunter2")), "hunter2")
	assert.Contains(t, failure(t, "exec=yes 192.0.2.1"), "over 1 MiB")
	assert.Contains(t, failure(t, "exec=/no/such/program"), "no such file")
}

func TestAProgramThatHangsIsEnded(t *testing.T) {
	q, err := query.Parse("exec=sleep 3600")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Lookup(ctx, q)
	require.ErrorContains(t, err, "deadline exceeded")
}
