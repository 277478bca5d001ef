package reconcile

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/state"
)

// Reasons of the Ready condition, beside the kinds of state.Conflict.
const (
	reasonApplied     = "Applied"
	reasonInvalid     = "Invalid"
	reasonDisabled    = "ACLsDisabled"
	reasonUnavailable = "ConsulUnavailable"
	reasonFailed      = "Failed"
	reasonBlocked     = "RemovalBlocked"
)

// maxMessage is the most that an event holds.
const maxMessage = 1024

// forEach goes on after a failure, and returns the first.
func forEach(items []*item, do func(*item) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, i := range items {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// report tells an object how the pass went, and lets a deleted one go.
func (r *reconciler) report(ctx context.Context, i *item, plan *state.Plan, consulErr error) error {
	if !i.held && (i.deleted() || !i.disabled) {
		return nil
	}
	for _, change := range i.changes {
		r.announce(i, change)
	}
	reason, message := r.outcome(i, plan, consulErr)
	if reason == "" {
		return nil
	}
	if i.deleted() {
		if reason == reasonApplied {
			return client.IgnoreNotFound(r.patchFinalizer(ctx, i, controllerutil.RemoveFinalizer))
		}
		wayOut := fmt.Sprintf(`To delete this object and leave Consul as it is: kubectl patch %s.%s %s --type=merge -p '{"metadata":{"finalizers":null}}'`,
			strings.ToLower(i.KindName()), v1alpha1.GroupVersion.Group, i.GetName())
		reason, message = reasonBlocked, clip(message, maxMessage-len(wayOut)-1)+"\n"+wayOut
	}
	return r.setStatus(ctx, i, reason, clip(message, maxMessage))
}

// outcome has no reason for an object that lost a race, since the next pass follows at once.
func (r *reconciler) outcome(i *item, plan *state.Plan, consulErr error) (reason, message string) {
	switch {
	case i.disabled:
		return reasonDisabled, "Whoever may create an " + i.KindName() + " is root in Consul, so the controller ignores it unless state.acls.enabled is true."
	case consulErr != nil:
		return reasonUnavailable, consulErr.Error()
	}
	message = "Consul is as declared."
	for _, change := range i.changes {
		switch {
		case state.Stale(change.Err):
			return "", ""
		case change.Conflict != "":
			return string(change.Conflict), change.Err.Error()
		case change.Invalid:
			return reasonInvalid, change.Err.Error()
		case change.Err != nil:
			return reasonFailed, change.Err.Error()
		}
		if checks, esm := plan.Checks(change); checks > 0 && esm {
			message += " Its checks are left to consul-esm."
		} else if checks > 0 && !r.settings.Monitor {
			message += " state.monitor is false, so nothing runs its checks but legate monitor --owner " + r.owner + "."
		}
	}
	return reasonApplied, message
}

func (r *reconciler) setStatus(ctx context.Context, i *item, reason, message string) error {
	ready := metav1.Condition{Type: v1alpha1.Ready, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: i.GetGeneration()}
	updated := i.copy()
	status, old := updated.GetStatus(), i.GetStatus()
	if reason == reasonApplied {
		ready.Status, status.ID = metav1.ConditionTrue, i.changes[0].ID
	}
	if !meta.SetStatusCondition(&status.Conditions, ready) && status.ID == old.ID {
		return nil
	}
	if was := meta.FindStatusCondition(old.Conditions, v1alpha1.Ready); reason != reasonApplied && (was == nil || was.Reason != reason) {
		r.events.Eventf(i.Object, nil, corev1.EventTypeWarning, reason, "Reconcile", "%s", message)
		r.log.Warn("An object is not ready", "object", state.Source(i), "reason", reason, "error", message)
	}
	if err := r.client.Status().Patch(ctx, updated, client.MergeFrom(i.Object)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the status of %s: %w", state.Source(i), err)
	}
	i.Object = updated
	return nil
}

var pastTense = map[state.Action]string{
	state.Create: "Created", state.Update: "Updated", state.Delete: "Deleted", state.Adopt: "Adopted", state.Disown: "Disowned",
}

// announce names the fields that were written, and never their values.
func (r *reconciler) announce(i *item, change *state.Change) {
	if !change.Done || change.Action == state.Keep {
		return
	}
	kind, reason := corev1.EventTypeNormal, pastTense[change.Action]
	message := reason + " the " + change.Target()
	if change.Action == state.Update {
		message += ": " + strings.Join(change.Fields(), ", ")
	}
	if change.Drifted {
		kind, reason, message = corev1.EventTypeWarning, "DriftRepaired", "Someone else had changed it in Consul. "+message
	}
	r.events.Eventf(i.Object, nil, kind, reason, pastTense[change.Action], "%s", clip(message, maxMessage))
	r.log.Info("Changed Consul", "object", change.Source, "reason", reason, "change", message)
}

func (r *reconciler) count(items []*item) {
	counts := map[[2]string]float64{}
	for _, i := range items {
		if ready := meta.FindStatusCondition(i.GetStatus().Conditions, v1alpha1.Ready); ready != nil && (!i.deleted() || ready.Reason == reasonBlocked) {
			counts[[2]string{i.KindName(), ready.Reason}]++
		}
	}
	r.objects.Reset()
	for labels, n := range counts {
		r.objects.WithLabelValues(labels[:]...).Set(n)
	}
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-3], "") + "..."
}
