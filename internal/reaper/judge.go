package reaper

import (
	"time"
)

// Reason says why a token is to go. It is a metric's label.
type Reason string

const (
	podGone    Reason = "pod-gone"
	noPod      Reason = "no-pod"
	notGranted Reason = "not-granted"
	superseded Reason = "superseded"
)

var reasons = []Reason{podGone, noPod, notGranted, superseded}

// clockSkew is how far the cluster's clock may be ahead of Consul's before a
// token without a pod UID is taken for that of an earlier pod of the same name.
const clockSkew = 5 * time.Minute

// cluster is what the API server said, after the tokens had been listed.
type cluster struct {
	// pods holds the pods that are running or yet to run, of those that tokens name.
	pods map[podName]pod
	// roles holds the roles that are granted, and namespaces the namespaces that they vouch for.
	roles, namespaces map[string]bool
}

// judge returns the tokens that should go, by accessor.
func judge(tokens []token, seen cluster) map[string]Reason {
	type holder struct {
		podName
		uid string
	}
	// Only a token that Consul itself ties to the pod's namespace can displace another.
	latest := map[holder]int64{}
	condemned := map[string]Reason{}
	for _, t := range tokens {
		if reason := t.judge(seen); reason != "" {
			condemned[t.accessor] = reason
		} else if key := (holder{t.pod, t.podUID}); t.vouchedFor() && t.podUID != "" {
			latest[key] = max(latest[key], t.attempt)
		}
	}
	for _, t := range tokens {
		if condemned[t.accessor] == "" && t.attempt > 0 && t.attempt < latest[holder{t.pod, t.podUID}] {
			condemned[t.accessor] = superseded
		}
	}
	return condemned
}

func (t *token) judge(seen cluster) Reason {
	if t.pod.name == "" {
		return noPod
	}
	if t.vouchedFor() && t.namespace != t.pod.namespace {
		return noPod
	}
	live, ok := seen.pods[t.pod]
	switch {
	case !ok,
		t.podUID != "" && t.podUID != live.uid,
		t.podUID == "" && live.created.After(t.created.Add(clockSkew)):
		return podGone
	case t.vouchedFor() && !seen.roles[t.role]:
		return notGranted
	case !t.vouchedFor() && t.podUID != "" && !seen.namespaces[t.pod.namespace]:
		return notGranted
	}
	// That leaves consul-k8s's tokens, which have no role of ours and no UID, to live as long as their pods.
	return ""
}
