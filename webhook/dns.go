package webhook

import corev1 "k8s.io/api/core/v1"

// checkDNS warns a pod that asks the node's resolver, which knows no Service.
func (m *mutation) checkDNS() {
	if !m.values.Discovers() {
		return
	}
	policy := corev1.DNSPolicy(m.spec.DNSPolicy)
	// In that gossip mode, the patch sets the policy.
	onHost := m.spec.HostNetwork != nil && *m.spec.HostNetwork && m.mode != hostNetworkMode
	if policy == corev1.DNSDefault || onHost && (policy == "" || policy == corev1.DNSClusterFirst) {
		m.warn("this pod cannot resolve the Service of the discovered Consul servers: set spec.dnsPolicy to %s", corev1.DNSClusterFirstWithHostNet)
	}
}
