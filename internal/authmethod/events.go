package authmethod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/contract"
)

// notice is something that an operator must act on.
type notice struct {
	reason string
	// namespace is the one at fault, if any.
	namespace string
	message   string
}

// Reasons of events.
const (
	reasonBadNamespace  = "InvalidNamespaceSetting"
	reasonForeignRule   = "ForeignBindingRule"
	reasonEarlierMethod = "EarlierMethodNotProved"
	reasonNotProved     = "AuthMethodNotProved"
	reasonConflict      = "NameConflict"
	reasonBadSettings   = "InvalidSettings"
	reasonSyncFailed    = "SyncFailed"
)

func noticeOf(err error) notice {
	reason := reasonSyncFailed
	if isUnproved(err) {
		reason = reasonNotProved
	} else if conflict := new(conflictError); errors.As(err, &conflict) {
		reason = reasonConflict
	}
	return notice{reason: reason, message: err.Error()}
}

// reminder is how often a standing notice is repeated: within the hour that Kubernetes keeps an event.
const reminder = 30 * time.Minute

// announcer logs each notice and records it as a Kubernetes event, once per reminder.
type announcer struct {
	log  *slog.Logger
	mu   sync.Mutex
	told map[notice]time.Time
}

func (a *announcer) announce(ctx context.Context, kube *Kube, notices ...notice) {
	for _, n := range notices {
		if !a.isNews(n) {
			continue
		}
		a.log.Warn(n.message, "reason", n.reason)
		event := eventFor(n, kube.Namespace)
		if _, err := kube.Client.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); err != nil {
			a.log.Warn("could not record that as an event", "error", err)
		}
	}
}

func (a *announcer) isNews(n notice) bool {
	// A failure's text varies with ports and servers, and an outage must not become a flood.
	if n.reason == reasonSyncFailed || n.reason == reasonNotProved || n.reason == reasonEarlierMethod {
		n.message = fmt.Sprintf("%.40s", n.message)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.told[n]) < reminder {
		return false
	}
	maps.DeleteFunc(a.told, func(_ notice, at time.Time) bool { return time.Since(at) >= reminder })
	a.told[n] = time.Now()
	return true
}

// eventFor puts an event in the namespace at fault, or else on server-acl-init's own pod or namespace.
func eventFor(n notice, home string) *corev1.Event {
	namespace := cmp.Or(n.namespace, home)
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Namespace: namespace, Name: namespace}
	if pod := os.Getenv(contract.EnvPodName); pod != "" && n.namespace == "" {
		about.Kind, about.Name, about.UID = "Pod", pod, types.UID(os.Getenv(contract.EnvPodUID))
	}
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, GenerateName: managedBy + "-"},
		InvolvedObject: about,
		Type:           corev1.EventTypeWarning, Reason: n.reason, Message: fmt.Sprintf("%.2000s", n.message),
		Source:         corev1.EventSource{Component: managedBy},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
