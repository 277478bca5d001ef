package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkInitFootprint takes an agent's pod, whose init container does the
// most: a login by HTTPS, the gossip key and the agent's config.
func BenchmarkInitFootprint(b *testing.B) {
	const runs = 15
	install := newShop(b, harness.NewKube(b), harness.NewConsul(b, harness.ConsulOptions{}), "shop")

	var idle, login []float64
	for i := range runs {
		pod := harness.Must(install.Node.Create(b.Context(), harness.AgentPod("shop", fmt.Sprint("agent-", i))))(b)
		idle = append(idle, peakMiB(b, harness.Must(harness.Legate(contract.InitContainer, "-version"))(b)))
		login = append(login, peakMiB(b, harness.Must(pod.Command(contract.InitContainer))(b)))
		require.NotEmpty(b, harness.Must(pod.Token())(b))
	}
	slices.Sort(idle)
	slices.Sort(login)
	size := harness.Must(os.Stat(harness.Must(harness.Binary(contract.InitContainer))(b)))(b).Size()

	printRows(fmt.Sprintf("client-acl-init, over %d runs. Resident memory includes the pages of the program's file.", runs),
		"\tmedian\tworst\ttarget",
		fmt.Sprintf("on disk\t%.2f MB\t\t8 MB", float64(size)/1e6),
		fmt.Sprintf("peak resident, -version\t%.1f MiB\t%.1f MiB\t", idle[runs/2], idle[runs-1]),
		fmt.Sprintf("peak resident, login\t%.1f MiB\t%.1f MiB\t12 MiB", login[runs/2], login[runs-1]))
}

// peakMiB runs a command and returns its peak resident memory. A child's peak
// starts at its parent's, so a small shell starts it and leaves it to us.
func peakMiB(b *testing.B, command harness.Command) float64 {
	b.Helper()
	require.NoError(b, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { require.NoError(b, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()

	// It waits for that shell to end, which could otherwise collect it first.
	const script = `{ while kill -0 $$; do sleep 0.01; done; exec "$0" "$@"; } >/dev/null 2>&1 & echo $!`
	command.Path, command.Args = "/bin/sh", slices.Concat([]string{"-c", script, command.Path}, command.Args)
	pid := harness.Must(strconv.Atoi(strings.TrimSpace(harness.Must(command.Run(b.Context()))(b).Stdout)))(b)

	var status unix.WaitStatus
	var usage unix.Rusage
	harness.Must(unix.Wait4(pid, &status, 0, &usage))(b)
	require.Zero(b, status.ExitStatus())
	return float64(usage.Maxrss) / 1024
}
