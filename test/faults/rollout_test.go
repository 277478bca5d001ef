//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const (
	// podInterval stays under the kubernetes method's five logins a second.
	podInterval = 500 * time.Millisecond
	// Every so many pods are deleted after their login, so the reaper always has work.
	deleteEvery = 4
)

var podNumbers atomic.Int64

// rollout creates pods without pause, and runs each one's init container.
type rollout struct {
	rig  *rig
	stop context.CancelFunc
	pods errgroup.Group

	mu       sync.Mutex
	live     []*harness.Pod
	loggedIn []int64
	restarts []string
}

func (r *rig) startRollout(t *testing.T) *rollout {
	t.Helper()
	creating, stop := context.WithCancel(t.Context())
	o := &rollout{rig: r, stop: stop}
	o.pods.Go(func() error {
		for {
			number := podNumbers.Add(1)
			o.pods.Go(func() error { return o.runPod(t.Context(), number) })
			select {
			case <-creating.Done():
				return nil
			case <-time.After(podInterval):
			}
		}
	})
	return o
}

func (o *rollout) runPod(ctx context.Context, number int64) error {
	pod, err := o.create(ctx, fmt.Sprint("pod-", number))
	if err != nil {
		return err
	}
	if err := o.initialise(ctx, pod); err != nil {
		return err
	}
	o.mu.Lock()
	o.loggedIn = append(o.loggedIn, number)
	if number%deleteEvery != 0 {
		o.live = append(o.live, pod)
	}
	o.mu.Unlock()
	if number%deleteEvery != 0 {
		return nil
	}
	return harness.Await(ctx, "the deletion of "+pod.Name, func(ctx context.Context) error {
		if err := o.rig.Kube.DeletePod(ctx, pod.Pod); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// create keeps trying, as a controller does. A request that failed may have stored the pod.
func (o *rollout) create(ctx context.Context, name string) (pod *harness.Pod, err error) {
	pods := o.rig.Kube.Client.CoreV1().Pods(namespace)
	err = harness.Await(ctx, "the creation of "+name, func(ctx context.Context) error {
		stored, err := pods.Create(ctx, harness.AppPod(namespace, name), metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			stored, err = pods.Get(ctx, name, metav1.GetOptions{})
		}
		if err == nil {
			pod, err = o.rig.Node.Adopt(ctx, stored)
		}
		return err
	})
	return pod, err
}

// initialise restarts a failed init container, as a kubelet does, and records why.
func (o *rollout) initialise(ctx context.Context, pod *harness.Pod) error {
	const maxRuns = 3
	for run := 1; ; run++ {
		result, err := pod.Run(ctx, contract.InitContainer)
		if err != nil || result.ExitCode == 0 {
			return err
		}
		if run == maxRuns {
			return fmt.Errorf("%s failed %d times: %w", pod.Name, run, result.Err())
		}
		message, _ := pod.TerminationMessage()
		o.mu.Lock()
		o.restarts = append(o.restarts, pod.Name+": "+message)
		o.mu.Unlock()
		time.Sleep(10 * time.Second) // The kubelet's first back-off.
	}
}

// loginsSince counts the pods that were created after the mark and have logged in.
func (o *rollout) loginsSince(mark int64) (count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, number := range o.loggedIn {
		if number > mark {
			count++
		}
	}
	return count
}

// awaitLogins waits until this many pods, all created from now on, have logged in.
func (o *rollout) awaitLogins(t *testing.T, want int) {
	t.Helper()
	mark := podNumbers.Load()
	require.NoError(t, harness.Await(t.Context(), "new pods to log in", func(context.Context) error {
		if got := o.loginsSince(mark); got < want {
			return fmt.Errorf("%d of %d have", got, want)
		}
		return nil
	}))
}

// finish stops creating pods, and waits until every one has logged in.
func (o *rollout) finish(t *testing.T) {
	t.Helper()
	o.stop()
	require.NoError(t, o.pods.Wait())
	o.rig.live = append(o.rig.live, o.live...)
	t.Logf("%d pods logged in, with %d restarts of an init container", len(o.loggedIn), len(o.restarts))
	for _, restart := range o.restarts {
		t.Log(restart)
	}
}
