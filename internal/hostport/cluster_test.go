package hostport

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const ledgerName = "host-ports"

// release is one test's namespace and range on a shared API server.
type release struct {
	*harness.Kube
	t         *testing.T
	namespace string
	ports     config.PortRange
}

func newRelease(t *testing.T, kube *harness.Kube, first, count int) *release {
	r := &release{kube, t, "from-" + strconv.Itoa(first), config.PortRange{First: first, Last: first + count - 1}}
	require.NoError(t, kube.CreateNamespace(t.Context(), r.namespace, nil, nil))
	return r
}

func (r *release) replica() *Allocator {
	a, follow := InCluster(r.ports, Cluster{
		Metadata: metadata.NewForConfigOrDie(r.Config), ConfigMaps: r.Client.CoreV1(),
		Namespace: r.namespace, Name: ledgerName, Log: slog.New(slog.DiscardHandler),
	})
	_, err := a.Next(r.t.Context(), false)
	require.Error(r.t, err, "a replica that has not listed the pods must hand out nothing")
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	running.Go(func() { follow(r.t.Context()) })
	require.NoError(r.t, harness.Await(r.t.Context(), "the pods", func(context.Context) error { return a.Ready() }))
	return a
}

func (r *release) next(a *Allocator) int { return int(harness.Must(a.Next(r.t.Context(), false))(r.t)) }

func (r *release) store(label string) *corev1.Pod {
	return harness.Must(r.Client.CoreV1().Pods(r.namespace).Create(r.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "app-", Labels: map[string]string{contract.HostPortLabel: label}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{}))(r.t)
}

func (r *release) awaitInUse(a *Allocator, want int) {
	require.NoError(r.t, harness.Await(r.t.Context(), "the census", func(context.Context) error {
		if got := a.InUse(); got != want {
			return fmt.Errorf("%d ports are in use, not %d", got, want)
		}
		return nil
	}))
}

func TestAllocatorsOnARealAPIServer(t *testing.T) {
	kube := harness.NewKube(t)

	t.Run("replicas, one of them late, use up the range and share no port", func(t *testing.T) {
		r := newRelease(t, kube, 20000, 90)
		replicas := []*Allocator{r.replica(), r.replica()}
		got := make([]int32, 90)
		burst := func(got []int32) {
			var callers sync.WaitGroup
			for i := range got {
				callers.Go(func() {
					var err error
					got[i], err = replicas[i%len(replicas)].Next(t.Context(), false)
					assert.NoError(t, err)
				})
			}
			callers.Wait()
		}
		burst(got[:45])
		replicas = append(replicas, r.replica())
		burst(got[45:])
		slices.Sort(got)
		require.Len(t, slices.Compact(got), 90)
	})

	t.Run("a new replica avoids the ports of more pods than fit in a page", func(t *testing.T) {
		r := newRelease(t, kube, 21000, pageSize+11)
		for port := r.ports.First; port < r.ports.Last; port++ {
			r.store(strconv.Itoa(port))
		}
		r.store("not-a-port")
		require.Equal(t, r.ports.Last, r.next(r.replica()))
	})

	t.Run("a port is free again when its pod finishes, is deleted or was never stored", func(t *testing.T) {
		r := newRelease(t, kube, 22000, 6)
		a := r.replica()
		var pods []*corev1.Pod
		for range 5 {
			pods = append(pods, r.store(strconv.Itoa(r.next(a))))
		}
		neverStored := r.next(a)
		r.awaitInUse(a, 5)
		harness.Must(kube.Client.CoreV1().Pods(r.namespace).Patch(t.Context(), pods[1].Name, types.MergePatchType,
			[]byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status"))(t)
		require.NoError(t, kube.DeletePod(t.Context(), pods[3]))
		r.awaitInUse(a, 3)

		a.now = func() time.Time { return time.Now().Add(2 * reservationLifetime) }
		require.ElementsMatch(t, []int{22001, 22003, neverStored}, []int{r.next(a), r.next(a), r.next(a)})
	})

	t.Run("a dry run writes nothing", func(t *testing.T) {
		r := newRelease(t, kube, 23000, 2)
		harness.Must(r.replica().Next(t.Context(), true))(t)
		_, err := kube.Client.CoreV1().ConfigMaps(r.namespace).Get(t.Context(), ledgerName, metav1.GetOptions{})
		require.True(t, apierrors.IsNotFound(err), err)
	})

	t.Run("a damaged ledger is started afresh", func(t *testing.T) {
		r := newRelease(t, kube, 24000, 2)
		harness.Must(kube.Client.CoreV1().ConfigMaps(r.namespace).Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: ledgerName}, Data: map[string]string{ledgerKey: `{"reserved":[`},
		}, metav1.CreateOptions{}))(t)
		require.Equal(t, []int{24000, 24001}, []int{r.next(r.replica()), r.next(r.replica())})
	})

	t.Run("a ledger that cannot be written is named, and no port is guessed", func(t *testing.T) {
		r := &release{kube, t, "absent", config.PortRange{First: 25000, Last: 25001}}
		_, err := r.replica().Next(t.Context(), false)
		require.ErrorContains(t, err, "ConfigMap absent/"+ledgerName)
	})

	t.Run("the census follows the pods through a restart of the API server", func(t *testing.T) {
		r := newRelease(t, kube, 26000, 2)
		a := r.replica()
		require.NoError(t, kube.Restart(t.Context()))
		r.store("26000")
		r.awaitInUse(a, 1)
		require.Equal(t, 26001, r.next(a))
	})
}
