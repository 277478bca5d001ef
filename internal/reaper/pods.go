package reaper

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
)

type podName struct{ namespace, name string }

type pod struct {
	uid     string
	created time.Time
}

const pageSize = 500

// listPods returns the unfinished pods that tokens name. It holds one page of
// metadata at a time, and asks the API server each time: a cache that has lost
// its connection would report every new pod as gone.
func listPods(ctx context.Context, client metadata.Interface, tokens []token) (map[podName]pod, error) {
	named := make(map[podName]bool, len(tokens))
	for _, t := range tokens {
		named[t.pod] = true
	}
	pods := make(map[podName]pod, len(named))
	options := metav1.ListOptions{Limit: pageSize, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	for {
		page, err := client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing the cluster's pods: %w", err)
		}
		for i := range page.Items {
			item := &page.Items[i]
			// The timestamp is when the pod had to be gone. On a dead node, nothing confirms that it is.
			overdue := item.DeletionTimestamp != nil && item.DeletionTimestamp.Time.Before(time.Now())
			if name := (podName{item.Namespace, item.Name}); named[name] && !overdue {
				pods[name] = pod{uid: string(item.UID), created: item.CreationTimestamp.Time}
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return pods, nil
		}
	}
}
