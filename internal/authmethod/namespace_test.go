package authmethod

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

func TestAnnotationsAreReadWhateverTheirSpacesAndCase(t *testing.T) {
	granted, faults := parseGrant("shop", map[string]string{
		contract.AgentsAnnotation: "False\r\n", contract.BareServiceNamesAnnotation: " TRUE",
		contract.RolesAnnotation: "kv,\n billing, kv,", "example.com/team": "payments",
	}, config.Default())
	assert.Empty(t, faults)
	assert.Equal(t, grant{namespace: "shop", bareNames: true, roles: []string{"billing", "kv"}}, granted)
}

func TestMisspeltAnnotationNamesTheNearest(t *testing.T) {
	_, faults := parseGrant("shop", map[string]string{contract.Prefix + "agent": "false"}, config.Default())
	require.Len(t, faults, 1)
	assert.Contains(t, faults[0], contract.AgentsAnnotation)
}

func FuzzAnnotationsGrantOnlyWhatTheySay(f *testing.F) {
	for _, seed := range []string{"", "true", "tru", "a,b", `a" or "`, "${serviceaccount.name}", "kv,CONSUL_NS_dev", "consul_agent_x_1", "a] [b"} {
		f.Add(seed)
	}
	values := config.Default()
	values.AuthMethod.BareServiceNames = true
	o := owner{cluster: values.Cluster(), uid: "1"}
	f.Fuzz(func(t *testing.T, text string) {
		granted, _ := parseGrant("shop", map[string]string{
			contract.AgentsAnnotation: text, contract.BareServiceNamesAnnotation: text, contract.RolesAnnotation: text,
		}, values)
		isTrue := strings.EqualFold(strings.TrimSpace(text), "true")
		assert.Equal(t, isTrue, granted.agents)
		assert.Equal(t, isTrue, granted.bareNames)
		rules := o.bindings(testMethod, nil, []grant{granted}, nil)
		for _, rule := range rules[1 : len(rules)-1] {
			assert.Equal(t, `serviceaccount.namespace == "shop"`, rule.Selector)
			assert.Regexp(t, `^[\w-]+$`, rule.BindName)
			assert.NotRegexp(t, `(?i)^consul_(ns_|agent_)[^_]`, rule.BindName)
			assert.Equal(t, "role/shop/"+rule.BindName, rulePurpose(rule))
		}
	})
}
