// Package hostport hands out the host ports on which sidecar agents gossip.
//
// The node is unknown at admission and two pods with one host port cannot share
// a node, so each sidecar gets a port that no other pod in the cluster has, or,
// once there is none, the least used.
//
// A port is in use while a pod is labelled with it. Between admission and the
// pod's appearing, a reservation stands in. Reservations are in a ConfigMap that
// every replica updates conditionally, so they hold across replicas and
// restarts, and they lapse, which frees the port of a pod that was never stored.
package hostport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"github.com/legate-k8s/legate/internal/config"
)

// reserveTimeout is well inside the webhook's own, so that the reason reaches the user.
const reserveTimeout = 5 * time.Second

// Cluster is where an Allocator finds pods and meets the other replicas.
type Cluster struct {
	Metadata   metadata.Interface
	ConfigMaps coreclient.ConfigMapsGetter
	// Namespace and Name are the ConfigMap of reservations.
	Namespace, Name string
	Log             *slog.Logger
}

// Allocator hands out the ports of one range.
type Allocator struct {
	ports config.PortRange
	pods  *census
	store store
	now   func() time.Time

	// Callers queue in waiting. Whoever holds turn reserves for all of them in one write.
	turn    chan struct{}
	mu      sync.Mutex
	waiting []chan<- answer
}

type answer struct {
	port int32
	err  error
}

// store applies edit to the ledger atomically. It may call edit more than once.
type store interface {
	update(ctx context.Context, edit func(*ledger)) error
}

// InMemory returns an Allocator for a single process with no cluster.
func InMemory(ports config.PortRange) *Allocator {
	pods := &census{}
	pods.replace(map[types.UID]int32{})
	return newAllocator(ports, pods, &ledger{})
}

// InCluster returns an Allocator, and the function that must run for it to be ready.
func InCluster(ports config.PortRange, cluster Cluster) (*Allocator, func(context.Context)) {
	pods := &census{}
	shared := &configMapStore{client: cluster.ConfigMaps.ConfigMaps(cluster.Namespace), namespace: cluster.Namespace, name: cluster.Name, log: cluster.Log}
	return newAllocator(ports, pods, shared), func(ctx context.Context) { pods.follow(ctx, cluster.Metadata, cluster.Log) }
}

func newAllocator(ports config.PortRange, pods *census, store store) *Allocator {
	return &Allocator{ports: ports, pods: pods, store: store, now: time.Now, turn: make(chan struct{}, 1)}
}

// Ready fails until the ports in use are known.
func (a *Allocator) Ready() error {
	if !a.pods.synced() {
		return errors.New("the pods that hold host ports have not been listed yet")
	}
	return nil
}

// InUse counts the ports of the range that at least one pod holds.
func (a *Allocator) InUse() int {
	inUse := 0
	for port := range a.pods.counts() {
		if int(port) >= a.ports.First && int(port) <= a.ports.Last {
			inUse++
		}
	}
	return inUse
}

// Next reserves a port. A dry run reserves nothing and always gets the first of
// the range, so that `kubectl diff` gives the same answer twice.
func (a *Allocator) Next(ctx context.Context, dryRun bool) (int32, error) {
	if dryRun {
		return int32(a.ports.First), nil //nolint:gosec // The range was validated.
	}
	if err := a.Ready(); err != nil {
		return 0, err
	}
	reply := make(chan answer, 1)
	a.mu.Lock()
	a.waiting = append(a.waiting, reply)
	a.mu.Unlock()

	for {
		select {
		case got := <-reply:
			return got.port, got.err
		case <-ctx.Done():
			return 0, fmt.Errorf("waiting to reserve a host port: %w", ctx.Err())
		case a.turn <- struct{}{}:
			if len(reply) == 0 {
				// The write is for others too, who must not fail because this caller left.
				a.serveWaiting(context.WithoutCancel(ctx))
			}
			<-a.turn
		}
	}
}

func (a *Allocator) serveWaiting(ctx context.Context) {
	a.mu.Lock()
	waiting := a.waiting
	a.waiting = nil
	a.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, reserveTimeout)
	defer cancel()
	ports := make([]int32, len(waiting))
	err := a.store.update(ctx, func(l *ledger) {
		held, now := a.pods.counts(), a.now()
		l.expire(now)
		for i := range ports {
			ports[i] = l.reserve(a.ports, held, now)
		}
	})
	for i, reply := range waiting {
		if err != nil {
			reply <- answer{err: err}
		} else {
			reply <- answer{port: ports[i]}
		}
	}
}
