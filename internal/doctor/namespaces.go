package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

func hasSidecars(namespace *corev1.Namespace) bool {
	return namespace.Labels[contract.InjectLabel] == contract.InjectSidecar
}

func isOptedIn(namespace *corev1.Namespace) bool {
	return hasSidecars(namespace) || namespace.Labels[contract.InjectLabel] == contract.InjectEnabled
}

func (e *exam) checkLabels(ctx context.Context) finding {
	list, err := e.kube.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: contract.InjectLabel})
	if err != nil {
		return unchecked("%v", err)
	}
	_, faults, err := authmethod.ServiceNaming(ctx, e.kube, e.values)
	if err != nil {
		return unchecked("%v", err)
	}
	for _, namespace := range list.Items {
		switch {
		case !isOptedIn(&namespace) || namespace.DeletionTimestamp != nil:
		case namespace.Name == metav1.NamespaceSystem:
			faults = append(faults, "namespace kube-system: the webhook never sees its pods, so remove the label "+contract.InjectLabel)
		default:
			e.optedIn = append(e.optedIn, namespace)
		}
	}
	switch {
	case len(faults) > 0:
		return badNamespace.with(faults...)
	case len(e.optedIn) > 0:
		return ok("%s opted in", count(len(e.optedIn), "namespace"))
	case e.values.ClientEnabled():
		return unused("no namespace is opted in, and the node agents need none")
	}
	return noNamespace.with()
}

const enforceLabel = "pod-security.kubernetes.io/enforce"

// checkPodSecurity goes by dry runs, since the cluster's default level and its exemptions cannot be read.
func (e *exam) checkPodSecurity(ctx context.Context) finding {
	runs, findings := slices.Clone(e.dryRuns), []finding{unused("no namespace is opted in")}
	if e.statuses["namespace-labels"] == Unchecked || len(e.optedIn) > len(runs) {
		findings = append(findings, unchecked("it needs the namespaces and a webhook that answers"))
	}
	if e.release != "" && e.values.ClientEnabled() {
		agents, err := e.kube.Client.AppsV1().DaemonSets(e.namespace).Get(ctx, e.release+"-client", metav1.GetOptions{})
		if err != nil {
			return unchecked("%v", err)
		}
		pod := &corev1.Pod{ObjectMeta: agents.Spec.Template.ObjectMeta, Spec: agents.Spec.Template.Spec}
		pod.Namespace = e.namespace
		runs = append(runs, e.dryRun(ctx, pod))
	}
	for _, run := range runs {
		switch {
		case run.says(violatesPolicy):
			findings = append(findings, podSecurity.because("namespace %s: %v", run.namespace, run.err))
		case run.err != nil:
			findings = append(findings, unchecked("a dry-run pod in namespace %s: %v", run.namespace, run.err))
		default:
			findings = append(findings, ok("what is injected is admitted"))
		}
	}
	found := worst(findings...)
	for _, namespace := range e.optedIn {
		level := namespace.Labels[enforceLabel]
		if onHost := e.values.Client.ExposeGossipPorts || e.values.Client.HostNetwork; onHost && found.status == OK && level != "" && level != "privileged" {
			found = found.and(fmt.Sprintf("namespace %s is %s, so an agent's host ports would be refused there", namespace.Name, level))
		}
	}
	return found
}

// serviceNameAnnotation on a service account replaces its name in a login.
const serviceNameAnnotation = "consul.hashicorp.com/service-name"

// Every namespace has these, on Kubernetes or on OpenShift, so they count only where a pod uses them.
var stockAccounts = []string{"default", "builder", "deployer", "pipeline"}

func (e *exam) checkServiceNames(ctx context.Context) finding {
	bare, _, err := authmethod.ServiceNaming(ctx, e.kube, e.values)
	if err != nil {
		return unchecked("%v", err)
	}
	if !slices.Contains(slices.Collect(maps.Values(bare)), true) {
		return ok("every name ends in its namespace's")
	}
	accounts, err := e.kube.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return unchecked("%v", err)
	}
	pods, err := e.listPods(ctx)
	if err != nil {
		return unchecked("%v", err)
	}
	inUse := map[string]bool{}
	for _, pod := range pods {
		inUse[pod.namespace+"/"+pod.account] = true
	}
	owners := map[string][]string{}
	for _, account := range accounts.Items {
		isBare, optedIn := bare[account.Namespace]
		if !optedIn || slices.Contains(stockAccounts, account.Name) && !inUse[account.Namespace+"/"+account.Name] {
			continue
		}
		name := account.Name
		if renamed := account.Annotations[serviceNameAnnotation]; renamed != "" && e.values.AuthMethod.Type == config.MethodKubernetes {
			name = renamed
		}
		if !isBare {
			name += "-" + account.Namespace
		}
		if !slices.Contains(owners[name], account.Namespace) {
			owners[name] = append(owners[name], account.Namespace)
		}
	}
	var shared []string
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		// The rules already keep two qualified names apart.
		if namespaces := owners[name]; len(namespaces) > 1 && slices.ContainsFunc(namespaces, func(n string) bool { return bare[n] }) {
			shared = append(shared, fmt.Sprintf("%s belongs to the namespaces %s", name, strings.Join(namespaces, ", ")))
		}
	}
	if len(shared) > 0 {
		return sharedServiceName.with(shared...)
	}
	return ok("no bare name is in two namespaces")
}
