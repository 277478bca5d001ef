package rules

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

func TestLegacyNamesBecomePrefixes(t *testing.T) {
	const want = `key_prefix "" { policy = "read" }
key_prefix "a/" { policy = "write" }
service_prefix "web" { policy = "write", intentions = "deny" }
operator = "read"
`
	for _, legacy := range []string{
		"key \"\" { policy = \"read\" }\nkey \"a/\" {\n  policy = \"write\"\n}\n# a comment\nservice \"web\" { intentions = \"deny\" policy = \"write\" }\noperator = \"read\"",
		`{"key": {"": {"policy": "read"}, "a/": {"policy": "write"}}, "service": {"web": {"policy": "write", "intentions": "deny"}}, "operator": "read"}`,
		`{"key": [{"": [{"policy": "read"}]}, {"a/": [{"policy": "write"}]}], "service": [{"web": [{"policy": "write", "intentions": "deny"}]}], "operator": "read"}`,
	} {
		got, err := FromLegacy(legacy)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := FromLegacy(`key_prefix "a" { policy = "read" }`)
	assert.ErrorContains(t, err, "put them under hcl")
}

func TestLegacyRulesThatContradictEachOtherAreRefused(t *testing.T) {
	_, err := FromLegacy(`key "a" { policy = "write" } key "a" { policy = "read" }`)
	assert.ErrorContains(t, err, `key "a" is given as both write and read`)
	_, err = FromLegacy(`key "a" { policy = "write" } key "a" { policy = "write" } node "a" { policy = "read" }`)
	assert.NoError(t, err)
}

func TestRulesThatWouldGrantNothingAreRefused(t *testing.T) {
	for text, says := range map[string]string{
		"acl = \"read\"\nservise \"a\" { policy = \"read\" }": `in its line 2, "servise" is not a resource, and would grant nothing. Did you mean service?`,
		`{"keys": {"a": {"policy": "read"}}}`:                 "Did you mean key?",
		`namespace "n" { nod "a" { policy = "read" } }`:       "Did you mean node?",
		`node "" { policy = "read" }`:                         "use node_prefix",
		`node "a" { polcy = "read" }`:                         "Did you mean policy?",
		`node "a" { policy = "list" }`:                        "not one of read, write, deny",
		`node "a" {}`:                                         "needs a name and a policy",
		`node = "read"`:                                       "needs a name and a policy",
		`service "a" { intentions = "read" }`:                 "not one of",
		`key "a" { policy = "read" intentions = "read" }`:     "only service",
		`operator "" { policy = "read" }`:                     "takes no name",
		`key "a" {`:                                           "not valid HCL",
	} {
		assert.ErrorContains(t, CheckHCL(text), says, text)
	}
	assert.NoError(t, CheckHCL(`partition "p" { mesh = "read" namespace_prefix "" { policy = "read" key_prefix "" { policy = "list" } } }`))
}

func TestAnySegmentStaysOneName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		segment := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\"\\${}\n#a")))).Draw(t, "segment")
		want := []v1alpha1.Rule{{Resource: "key_prefix", Segment: &segment, Disposition: "read"}}
		got, err := parse(Render(want), false)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func FuzzFromLegacy(f *testing.F) {
	f.Add(`key "a" { policy = "read" } operator = "write"`)
	f.Add(`{"service": {"a": {"policy": "read", "intentions": "deny"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		_ = CheckHCL(text)
		if converted, err := FromLegacy(text); err == nil {
			require.NoError(t, CheckHCL(converted))
		}
	})
}
