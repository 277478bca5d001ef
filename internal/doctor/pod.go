package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/webhook"
)

// skipReasons words the webhook's codes.
var skipReasons = map[string]string{
	"opted-out":        "it is labelled " + contract.InjectLabel + "=" + contract.InjectDisabled,
	"windows":          "it runs on Windows",
	"mirror-pod":       "it is a static pod, which the API server only mirrors",
	"system-namespace": "it is in kube-system",
	"consul-server":    "it runs a Consul server",
}

func (e *exam) checkInjection(ctx context.Context) finding {
	if isInjected(e.pod) {
		return describeInjection(e.pod)
	}
	if missing := legate(ctx, e); missing.status != "" {
		return missing
	}
	namespace, err := e.kube.Client.CoreV1().Namespaces().Get(ctx, e.pod.Namespace, metav1.GetOptions{})
	if err != nil {
		return unchecked("%v", err)
	}
	decision, err := e.decide(namespace)
	switch label, labelled := namespace.Labels[contract.InjectLabel]; {
	case err != nil:
		return unchecked("asking what the webhook would do: %v", err)
	case skipReasons[decision.Reason] != "":
		return podSkipped.because("%s [%s]", skipReasons[decision.Reason], decision.Reason)
	case !labelled:
		return notOptedIn.because("namespace %s has no label %s", namespace.Name, contract.InjectLabel)
	case !isOptedIn(namespace):
		return notOptedIn.because("namespace %s is labelled %s=%s", namespace.Name, contract.InjectLabel, label)
	case decision.Refusal != "":
		return podRefused.because("%s [%s]", decision.Refusal, decision.Reason)
	case !decision.Injects || !e.values.Global.ACLs.ManageSystemACLs && decision.Reason == "workload":
		return ok("it needs no init container").and(decision.Warnings...)
	}
	return podMissed.because("it would now be injected as: %s", decision.Reason).and(decision.Warnings...)
}

func (e *exam) decide(namespace *corev1.Namespace) (webhook.Decision, error) {
	injector, err := webhook.New(e.values)
	if err != nil {
		return webhook.Decision{}, err
	}
	encoded, err := json.Marshal(e.pod)
	if err != nil {
		return webhook.Decision{}, err
	}
	return injector.Explain(encoded, namespace.Name, hasSidecars(namespace))
}

func describeInjection(pod *corev1.Pod) finding {
	for _, volume := range pod.Spec.Volumes {
		switch volume.Name {
		case contract.DataVolume:
			return ok("injected with a sidecar agent")
		case contract.AdvertiseVolume:
			return ok("injected as a server to expose")
		}
	}
	if agentOf(pod) != nil {
		return ok("injected as a pod that runs its own agent")
	}
	return ok("injected as a plain workload")
}

// checkPodLogin uses the method and audience in the pod, which may be older than the installation's.
func (e *exam) checkPodLogin(ctx context.Context) finding {
	args := argumentsOf(loginContainer(e.pod))
	who := identity{namespace: e.pod.Namespace, account: cmp.Or(e.pod.Spec.ServiceAccountName, "default"), method: args.method()}
	for _, volume := range e.pod.Spec.Volumes {
		if volume.Name == contract.BearerVolume && volume.Projected != nil {
			for _, source := range volume.Projected.Sources {
				if source.ServiceAccountToken != nil {
					who.audience = source.ServiceAccountToken.Audience
				}
			}
		}
	}
	var role string
	if cluster := contract.Cluster(args.first("-cluster")); cluster != "" {
		if role = cluster.NamespaceRole(who.namespace); args.first("-node-agent") == "true" {
			role = cluster.ClientRole()
		}
	}
	result := e.login(ctx, who)
	if apierrors.IsNotFound(result.mintErr) {
		return noServiceAccount.because("%s", who)
	}
	return e.judgeGrant(ctx, result, role)
}

// checkPodInit is the pod's own word, and so the only view from its side of the network.
func (e *exam) checkPodInit(ctx context.Context) finding {
	status := initStatus(e.pod)
	switch state, failure := status.State, lastFailure(status); {
	case failure != nil:
		return initFailed.because("exit code %d (%s): %s", failure.ExitCode, failure.Reason, cmp.Or(failure.Message, e.lastLogLine(ctx, status.Name)))
	case state.Terminated != nil:
		return ok("it has finished")
	case state.Running != nil:
		line := e.lastLogLine(ctx, status.Name)
		if strings.Contains(strings.ToLower(line), "error") {
			return initFailed.because("it is still trying: %s", line)
		}
		return unchecked("it is still running: %s", line)
	case state.Waiting != nil && state.Waiting.Message != "":
		return initNotStarted.because("%s: %s", state.Waiting.Reason, state.Waiting.Message)
	}
	for _, condition := range e.pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return initNotStarted.because("%s: %s", condition.Reason, condition.Message)
		}
	}
	return unchecked("it has not started: kubectl describe pod shows what it waits for")
}

func (e *exam) lastLogLine(ctx context.Context, container string) string {
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(1)), LimitBytes: new(int64(4096))}
	line, err := e.kube.Client.CoreV1().Pods(e.pod.Namespace).GetLogs(e.pod.Name, options).DoRaw(ctx)
	if err != nil || len(line) == 0 {
		return "its log is empty or cannot be read"
	}
	return string(line)
}

func (e *exam) checkPodToken(ctx context.Context) finding {
	if !isInjected(e.pod) {
		return unused("the pod is consul-k8s's")
	}
	filter := api.ACLTokenFilterOptions{AuthMethod: argumentsOf(loginContainer(e.pod)).method()}
	tokens, _, err := e.client.ACL().TokenListFiltered(filter, reading(ctx))
	if err != nil {
		return unchecked("listing the tokens of %s: %v", filter.AuthMethod, err)
	}
	for _, token := range tokens {
		if strings.Contains(token.Description, string(e.pod.UID)) {
			return ok("accessor %s", token.AccessorID)
		}
	}
	return podTokenGone.because("%s has no token for the pod's UID %s", filter.AuthMethod, e.pod.UID)
}

func (e *exam) checkPodAgent(ctx context.Context) finding {
	members, err := e.members(ctx)
	if err != nil {
		return unchecked("%v", err)
	}
	return agentOf(e.pod).judge(members)
}
