package webhook

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPodThatCannotResolveDiscoveredServersIsWarned(t *testing.T) {
	const app, agent = "containers: [{name: c}]}", "containers: [{name: c, command: [consul, agent]}]}"
	for pod, warned := range map[string]bool{
		"spec: {" + app:                                                        false,
		"spec: {dnsPolicy: Default, " + app:                                    true,
		"spec: {hostNetwork: true, " + app:                                     true,
		"spec: {hostNetwork: true, " + agent:                                   false,
		"spec: {hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet, " + app: false,
	} {
		p := inject(t, `client: {join: ["exec=servers"]}`, pod)
		assert.Equal(t, warned, strings.Contains(strings.Join(p.verdict.warnings, ""), "spec.dnsPolicy"), pod)
	}
}
