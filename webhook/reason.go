package webhook

import "fmt"

// outcome is what became of a request. It and its reason label the metrics.
type outcome string

const (
	injected outcome = "injected"
	skipped  outcome = "skipped"
	refused  outcome = "refused"
	failed   outcome = "error"
)

// reason is a stable code, seen in metrics, logs and refusals.
type reason string

// What a pod was injected as.
const (
	asWorkload reason = "workload"
	asAgent    reason = "agent"
	asSidecar  reason = "sidecar"
)

// Why a pod was skipped.
const (
	optedOut        reason = "opted-out"
	alreadyInjected reason = "already-injected"
	windowsPod      reason = "windows"
	mirrorPod       reason = "mirror-pod"
	systemNamespace reason = "system-namespace"
	consulServer    reason = "consul-server"
	notPodCreation  reason = "not-a-pod-creation"
)

// Why a request was refused, or failed.
const (
	badLabel        reason = "bad-label"
	badAnnotation   reason = "bad-annotation"
	conflict        reason = "conflict"
	configNotLoaded reason = "config-not-loaded"
	badRequest      reason = "bad-request"
	tooLarge        reason = "too-large"
	tooSlow         reason = "too-slow"
	noHostPort      reason = "no-host-port"
	internalError   reason = "internal"
)

// refusal says why a pod cannot be admitted: the field, the cause and the fix.
type refusal struct {
	reason  reason
	message string
}

func refuse(why reason, format string, args ...any) *refusal {
	return &refusal{why, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message + " [" + string(r.reason) + "]" }

// verdict is the decision on one pod.
type verdict struct {
	outcome  outcome
	reason   reason
	patch    []byte
	warnings []string
	refusal  *refusal
}

func skip(why reason, warnings ...string) verdict {
	return verdict{outcome: skipped, reason: why, warnings: warnings}
}

func (r *refusal) verdict() verdict {
	if r.reason == noHostPort || r.reason == internalError {
		return verdict{outcome: failed, reason: r.reason, refusal: r}
	}
	return verdict{outcome: refused, reason: r.reason, refusal: r}
}
