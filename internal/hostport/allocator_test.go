package hostport

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/config"
)

// admitted is a pod that was given a port.
type admitted struct {
	uid          types.UID
	port         int32
	at           time.Time
	stored, gone bool
}

func TestAPortIsSharedOnlyWhenNoneIsFree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]int{1, 22000, 65528}).Draw(t, "first")
		ports := config.PortRange{First: first, Last: first + rapid.IntRange(0, 7).Draw(t, "more")}
		now := time.Unix(1e9, 0)
		a := InMemory(ports)
		a.now = func() time.Time { return now }

		var pods []*admitted
		recent := func(pod *admitted) bool { return now.Sub(pod.at) <= reservationLifetime }
		some := func(t *rapid.T, act func(*admitted)) {
			if len(pods) > 0 {
				act(rapid.SampledFrom(pods).Draw(t, "pod"))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				busy := map[int32]bool{}
				for _, pod := range pods {
					if recent(pod) || (pod.stored && !pod.gone) {
						busy[pod.port] = true
					}
				}
				port, err := a.Next(t.Context(), false)
				require.NoError(t, err)
				require.True(t, int(port) >= ports.First && int(port) <= ports.Last, port)
				require.True(t, !busy[port] || len(busy) == ports.Last-ports.First+1, "%d is in use, and only %v are", port, busy)
				pods = append(pods, &admitted{uid: types.UID(strconv.Itoa(len(pods))), port: port, at: now})
			},
			"dry run": func(t *rapid.T) {
				_, err := a.Next(t.Context(), true)
				require.NoError(t, err)
			},
			"store": func(t *rapid.T) {
				some(t, func(pod *admitted) {
					if recent(pod) && !pod.gone {
						pod.stored = true
						a.pods.set(pod.uid, pod.port)
					}
				})
			},
			"finish": func(t *rapid.T) {
				some(t, func(pod *admitted) {
					pod.gone = true
					a.pods.set(pod.uid, 0)
				})
			},
			"wait": func(t *rapid.T) { now = now.Add(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second) },
		})
	})
}

func TestMoreSidecarsThanPortsAreSpreadEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		load := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 6).Draw(t, "pods on each port")
		a := InMemory(config.PortRange{First: 1, Last: len(load)})
		pods := 0
		store := func(port int32) {
			pods++
			a.pods.set(types.UID(strconv.Itoa(pods)), port)
		}
		var port int32
		for _, n := range load {
			port++
			for range n {
				store(port)
			}
		}
		for range 20 {
			port, err := a.Next(t.Context(), false)
			require.NoError(t, err)
			require.Equal(t, slices.Min(load), load[port-1], "port %d of %v", port, load)
			load[port-1]++
			if rapid.Bool().Draw(t, "seen at once") {
				store(port)
			}
		}
	})
}

func TestAReservationFromAClockFarAheadDoesNotHoldItsPort(t *testing.T) {
	now := time.Now()
	l := ledger{Reserved: map[int32]reservation{1: {Pods: 1, Until: now.AddDate(1, 0, 0).Unix()}}}
	l.expire(now)
	require.Empty(t, l.Reserved)
}
