package webhook

// Decision is what the webhook makes of a pod.
type Decision struct {
	// Injects is set if the pod would be patched.
	Injects bool
	// Reason is the code that the webhook's log and metrics show.
	Reason string
	// Refusal is set if the pod would not be admitted.
	Refusal  string
	Warnings []string
}

// Explain decides on a pod, given as JSON, as the handler would in a namespace
// with or without sidecars. It takes no host port.
func (in *Injector) Explain(podJSON []byte, namespace string, sidecars bool) (Decision, error) {
	var p pod
	if err := decode(podJSON, &p); err != nil {
		return Decision{}, err
	}
	result := skip(systemNamespace)
	if namespace != "kube-system" {
		result = in.mutate(&p, placement{namespace: namespace, sidecars: sidecars, hostPort: func() (int32, error) {
			return int32(in.values.Sidecar.HostPorts.First), nil //nolint:gosec // A validated port.
		}}, nil)
	}
	decision := Decision{Injects: result.outcome == injected, Reason: string(result.reason), Warnings: result.warnings}
	if result.refusal != nil {
		decision.Refusal = result.refusal.message
	}
	return decision, nil
}
