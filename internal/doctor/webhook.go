package doctor

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// webhookSuffix ends the name of each of legate's webhooks.
const webhookSuffix = ".legate.consul"

func (e *exam) checkRegistration(ctx context.Context) finding {
	list, err := e.kube.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return unchecked("%v", err)
	}
	var findings []finding
	for _, registered := range list.Items {
		hooks := slices.DeleteFunc(registered.Webhooks, func(hook admissionv1.MutatingWebhook) bool {
			return !strings.HasSuffix(hook.Name, webhookSuffix)
		})
		if len(hooks) > 0 && (e.release == "" || registered.Name == e.release+"-webhook") {
			findings = append(findings, judgeRegistration(registered.Name, hooks))
		}
	}
	if len(findings) == 0 {
		return webhookMissing.because("no MutatingWebhookConfiguration of this installation has a webhook named *%s", webhookSuffix)
	}
	return worst(findings...)
}

func judgeRegistration(name string, hooks []admissionv1.MutatingWebhook) finding {
	for _, path := range []string{contract.MutatePath, contract.MutateSidecarPath} {
		i := slices.IndexFunc(hooks, func(hook admissionv1.MutatingWebhook) bool {
			to := hook.ClientConfig
			return to.URL != nil && strings.HasSuffix(*to.URL, path) || to.Service != nil && to.Service.Path != nil && *to.Service.Path == path
		})
		if i < 0 {
			return webhookMissing.because("%s has no webhook for the route %s", name, path)
		}
		// The dry run would then show only a pod that is not injected, and not why.
		if policy := hooks[i].FailurePolicy; policy != nil && *policy != admissionv1.Fail {
			return webhookFailsOpen.because("%s of %s has failurePolicy: %s", hooks[i].Name, name, *policy)
		}
	}
	return ok("MutatingWebhookConfiguration %s", name)
}

// dryRun is what the API server made of a pod in one namespace.
type dryRun struct {
	namespace string
	injected  bool
	err       error
}

func (d dryRun) says(signs ...string) bool {
	return d.err != nil && slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(d.err.Error(), sign) })
}

func (e *exam) dryRun(ctx context.Context, pod *corev1.Pod) dryRun {
	pod.GenerateName = "legate-doctor-"
	admitted, err := e.kube.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return dryRun{namespace: pod.Namespace, err: err, injected: err == nil && isInjected(admitted)}
}

// probePod meets the restricted level and any quota, so that only what is injected can be refused.
func (e *exam) probePod(namespace string) *corev1.Pod {
	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("32Mi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: e.values.Init.Image,
			Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot:             new(true),
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}}},
	}
}

// checkWebhookCall has the API server call the webhook, so the route and the certificate are judged where it counts.
func (e *exam) checkWebhookCall(ctx context.Context) finding {
	if len(e.optedIn) == 0 {
		return unchecked("the webhook is called only for an opted-in namespace")
	}
	probe := func(namespace corev1.Namespace) dryRun { return e.dryRun(ctx, e.probePod(namespace.Name)) }
	// One first: a webhook that hangs would cost every namespace its time-out.
	if e.dryRuns = each(e.optedIn[:1], probe); !e.dryRuns[0].says(callFailed) {
		e.dryRuns = append(e.dryRuns, each(e.optedIn[1:], probe)...)
	}
	var verdicts, refusals []finding
	for _, run := range e.dryRuns {
		if found := e.judgeCall(run); found.status == Unchecked {
			refusals = append(refusals, found)
		} else {
			verdicts = append(verdicts, found)
		}
	}
	if len(verdicts) == 0 {
		return worst(refusals...)
	}
	return worst(verdicts...)
}

const (
	callFailed     = webhookSuffix + `": failed to call webhook`
	violatesPolicy = "violates PodSecurity"
)

func (e *exam) judgeCall(run dryRun) finding {
	var cause *Cause
	switch global := &e.values.Global; {
	case run.injected, run.says(violatesPolicy) && run.says("hostPort"):
		return ok("it injected a dry-run pod")
	case run.err == nil && !global.ACLs.ManageSystemACLs:
		return unchecked("without a login, a plain pod may need no patch that shows the webhook's work")
	case run.err == nil:
		return webhookNotCalled.because("a dry-run pod in namespace %s came back as it was", run.namespace)
	case run.says(webhookSuffix + `" denied`):
		cause = webhookRefuses
	case !run.says(callFailed, webhookSuffix+`": could not get REST client`):
		return unchecked("a dry-run pod in namespace %s: %v", run.namespace, run.err)
	case run.says("unknown authority", "root certificates"):
		cause = staleCABundle
	case run.says("x509:"):
		cause = webhookCertificate
	default:
		cause = webhookUnreachable
	}
	return cause.because("a dry-run pod in namespace %s: %v", run.namespace, run.err)
}
