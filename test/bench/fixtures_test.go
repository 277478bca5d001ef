package bench

import (
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

// The benchmarks on real servers run once whatever b.N is: use -benchtime 1x.

// newShop returns a registered install, whose one namespace has the same name.
func newShop(b *testing.B, kube *harness.Kube, consul *harness.Consul, name string, overlays ...string) *harness.Install {
	b.Helper()
	install := harness.NewInstall(b, kube, consul, name, overlays...)
	require.NoError(b, install.OptIn(b.Context(), name, contract.InjectEnabled, nil))
	harness.Must(install.Register(b.Context()))(b)
	return install
}

func createPods(b *testing.B, install *harness.Install, count int) []*harness.Pod {
	b.Helper()
	pods := make([]*harness.Pod, count)
	inParallel(b, count, 8, func(i int) (err error) {
		pods[i], err = install.Node.Create(b.Context(), harness.AppPod(string(install.Cluster), fmt.Sprint("app-", i)))
		return err
	})
	return pods
}

// inParallel calls job with 0 to count-1, so many at a time, and returns how long all took.
func inParallel(b *testing.B, count, concurrency int, job func(i int) error) time.Duration {
	b.Helper()
	var jobs errgroup.Group
	jobs.SetLimit(concurrency)
	start := time.Now()
	for i := range count {
		jobs.Go(func() error { return job(i) })
	}
	require.NoError(b, jobs.Wait())
	return time.Since(start)
}

// printRows prints a table whose cells are separated by tabs.
func printRows(title string, rows ...string) {
	fmt.Printf("\n%s\n\n", title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, row)
	}
	_ = table.Flush()
	fmt.Println()
}
