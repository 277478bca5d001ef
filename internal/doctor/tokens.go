package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/reaper"
)

// unmarkedMethods shows the reaper consul-k8s's methods, which have no mark of legate's.
type unmarkedMethods struct {
	*authmethod.View
	names []string
}

func (u unmarkedMethods) Methods(context.Context) ([]string, error) { return u.names, nil }

func (e *exam) checkStrays(ctx context.Context) finding {
	methods, err := e.view.Methods(ctx)
	if e.consulK8s != nil {
		methods, err = e.existingMethods(ctx)
	}
	if err != nil {
		return unchecked("%v", err)
	}
	if len(methods) == 0 {
		return unchecked("it needs the auth method")
	}
	strays, err := reaper.Find(ctx, unmarkedMethods{e.view, methods}, e.kube.Metadata)
	if err != nil {
		return unchecked("%v", err)
	}
	var details []string
	for _, stray := range strays {
		// Most of consul-k8s's own logins name no pod.
		if e.consulK8s == nil || stray.Pod != "" {
			details = append(details, fmt.Sprintf("accessor %s, of pod %s: %s", stray.Accessor, cmp.Or(stray.Pod, "unknown"), stray.Reason))
		}
	}
	switch {
	case len(details) == 0:
		return ok("there are none")
	case e.isReaping(ctx):
		return ok("%s, which server-acl-init deletes after its grace period", count(len(details), "token"))
	}
	return strayTokens.with(details...)
}

func (e *exam) existingMethods(ctx context.Context) ([]string, error) {
	entries, _, err := e.client.ACL().AuthMethodList(reading(ctx))
	var names []string
	for _, entry := range entries {
		if slices.Contains(e.methodNames(), entry.Name) {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

// serverACLInit returns the release's Deployment of that name, or nil.
func (e *exam) serverACLInit(ctx context.Context) *appsv1.Deployment {
	list, err := e.kube.Client.AppsV1().Deployments(e.namespace).List(ctx, metav1.ListOptions{LabelSelector: legateSelector + "server-acl-init"})
	if err != nil || len(list.Items) == 0 || e.consulK8s != nil {
		return nil
	}
	return &list.Items[0]
}

func (e *exam) isReaping(ctx context.Context) bool {
	deployment := e.serverACLInit(ctx)
	return deployment != nil && deployment.Status.ReadyReplicas > 0 &&
		!slices.Contains(argumentsOf(containersOf(&deployment.Spec.Template.Spec)...)["-reap"], "false")
}
