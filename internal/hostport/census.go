package hostport

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/legate-k8s/legate/internal/contract"
)

const (
	// unfinished has the API server report a pod that finishes as deleted.
	unfinished = "status.phase!=Succeeded,status.phase!=Failed"
	pageSize   = 200
)

// census knows which pods hold which port. It is not an informer, because one
// keeps an object for each pod and may list them all in one answer.
type census struct {
	mu     sync.Mutex
	portOf map[types.UID]int32
	pods   map[int32]int
}

func (c *census) synced() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pods != nil
}

// counts returns the number of pods on each port that has any.
func (c *census) counts() map[int32]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.pods)
}

func (c *census) replace(portOf map[types.UID]int32) {
	pods := map[int32]int{}
	for _, port := range portOf {
		pods[port]++
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.portOf, c.pods = portOf, pods
}

// set records a pod's port; zero means that it holds none.
func (c *census) set(pod types.UID, port int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, known := c.portOf[pod]; known {
		delete(c.portOf, pod)
		if c.pods[old]--; c.pods[old] == 0 {
			delete(c.pods, old)
		}
	}
	if port != 0 {
		c.portOf[pod] = port
		c.pods[port]++
	}
}

// follow keeps the census true until ctx ends.
func (c *census) follow(ctx context.Context, client metadata.Interface, log *slog.Logger) {
	pods := client.Resource(corev1.SchemeGroupVersion.WithResource("pods"))
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		version, err := c.list(ctx, pods)
		if err == nil {
			err = c.watch(ctx, pods, version)
		}
		if err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			log.Warn("Cannot follow the pods that hold host ports; retrying", "error", err)
		}
	}, time.Second, 1, true)
}

func (c *census) list(ctx context.Context, pods metadata.ResourceInterface) (version string, err error) {
	portOf := map[types.UID]int32{}
	options := selecting(metav1.ListOptions{Limit: pageSize})
	for {
		page, err := pods.List(ctx, options)
		if err != nil {
			return "", fmt.Errorf("listing: %w", err)
		}
		for i := range page.Items {
			if port := labelledPort(&page.Items[i]); port != 0 {
				portOf[page.Items[i].UID] = port
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			c.replace(portOf)
			return page.ResourceVersion, nil
		}
	}
}

func (c *census) watch(ctx context.Context, pods metadata.ResourceInterface, version string) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return pods.Watch(ctx, selecting(options))
		},
	})
	if err != nil {
		return fmt.Errorf("watching: %w", err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		pod, isPod := event.Object.(*metav1.PartialObjectMetadata)
		switch {
		case !isPod:
			return fmt.Errorf("watching: %w", apierrors.FromObject(event.Object))
		case event.Type == watch.Deleted:
			c.set(pod.UID, 0)
		default:
			c.set(pod.UID, labelledPort(pod))
		}
	}
	return nil
}

func selecting(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector, options.FieldSelector = contract.HostPortLabel, unfinished
	return options
}

// labelledPort is zero if the label, which anyone can write, is not a port.
func labelledPort(pod *metav1.PartialObjectMetadata) int32 {
	port, err := strconv.ParseUint(pod.Labels[contract.HostPortLabel], 10, 16)
	if err != nil {
		return 0
	}
	return int32(port)
}
