package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const samplePath = "../../test/testdata/samples/state.yaml"

func document(kind, spec string) string {
	return fmt.Sprintf("apiVersion: legate.consul/v1alpha1\nkind: %s\nmetadata: {name: it}\nspec: {%s}\n", kind, spec)
}

func load(text string) (*Input, error) { return Load([]string{"-"}, strings.NewReader(text)) }

func meaning(t *testing.T, text string) (all []fields) {
	input, err := load(text)
	require.NoError(t, err)
	for _, d := range input.Documents {
		all = append(all, d.want.fields())
	}
	return all
}

func readSample(tb testing.TB) string {
	text, err := os.ReadFile(samplePath)
	require.NoError(tb, err)
	return string(text)
}

func TestTheSampleMeansTheSameHoweverItIsSaved(t *testing.T) {
	sample := readSample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF and BOM":       "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":             utf16,
		"trailing spaces":    strings.ReplaceAll(sample, "\n", "  \n"),
		"empty documents":    "---\n# nothing\n---\n" + sample + "---\n",
		"other quoting":      strings.NewReplacer(`"20"`, "20", `"1"`, "1", "12345", `"12345"`, "port: 5432", `port: "5432"`, "true", "yes").Replace(sample),
		"from a cluster":     strings.ReplaceAll(sample, "metadata:\n", "status: {id: x}\nmetadata:\n  uid: x\n  labels: {a: b}\n"),
		"beside a Namespace": sample + "---\napiVersion: v1\nkind: Namespace\n",
		"a List":             "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(strings.ReplaceAll(sample, "\n", "\n  "), "  ---\n  ", "- "),
		"merge keys":         strings.Replace(sample, "  flags: 12345", "  <<: {flags: 12345, value: overridden}", 1),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, meaning(t, sample), meaning(t, text)) })
	}
}

func TestAValueKeepsItsSpelling(t *testing.T) {
	for _, value := range []string{"1.10", "010", "no", "1e3", "2026-01-01"} {
		assert.Equal(t, []fields{{{name: "value", value: value}}}, meaning(t, document("KeyValue", "key: k, value: "+value)))
	}
}

func TestTheExampleIsValid(t *testing.T) {
	input, err := Load([]string{"../../examples/state.yaml"}, nil)
	require.NoError(t, err)
	assert.NotEmpty(t, input.Documents)
}

func TestEveryFaultIsReportedWithItsFileLineAndField(t *testing.T) {
	dir := t.TempDir()
	broken := strings.NewReplacer("tcp: 127.0.0.1:5432", "tcp: 127.0.0.1", "node_prefix", "nodes_prefix", "onlyPassing", "onlypassing").Replace(readSample(t))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "sub"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sub", "a.YML"), []byte(broken), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "README.md"), []byte("not: [yaml"), 0o600))
	_, err := Load([]string{dir}, nil)
	require.Error(t, err)
	assert.Equal(t, `a.YML:12: ExternalService/orders-db: spec.checks[0].tcp is "127.0.0.1": give host:port
a.YML:23: ACLPolicy/orders-reader: spec.rules[1].resource is refused: "nodes_prefix" is not a resource, and would grant nothing. Did you mean node_prefix?
a.YML:51: PreparedQuery/orders: spec.service.onlypassing is not a field. Did you mean spec.service.onlyPassing?`,
		strings.ReplaceAll(err.Error(), filepath.Join(dir, "sub")+"/", ""))
}

func TestBadDocumentsAreRefused(t *testing.T) {
	key := document("KeyValue", "key: k")
	check := func(fields string) string {
		return document("ExternalService", "address: db, checks: [{name: c, "+fields+"}]")
	}
	for says, text := range map[string]string{
		"needs apiVersion and kind":           "just some text",
		"Did you mean KeyValue?":              document("KeyValues", ""),
		"use legate.consul/v1alpha1":          strings.Replace(key, "legate.consul", "legat.consul", 1),
		"put --- between documents":           key + key,
		"is already used at standard input:1": key + "---\n" + key,
		"spec is missing":                     strings.TrimSuffix(document("ACLRole", ""), " {}\n"),
		"Did you mean legate.consul/adopt?":   strings.Replace(key, "name: it", "name: it, annotations: {legate.consul/adopts: x}", 1),
		"metadata.name is":                    strings.Replace(key, "name: it", "", 1),
		"spec.key is missing":                 document("KeyValue", ""),
		"legate's own":                        document("KeyValue", "key: legate/_state/v1/00"),
		"a double slash, . or ..":             document("KeyValue", "key: a/../legate/x"),
		"without a leading slash":             document("KeyValue", "key: /a"),
		"from 0 to 18446744073709551615":      document("KeyValue", "key: k, flags: -1"),
		"remove the leading zero":             document("KeyValue", "key: k, flags: 010"),
		"spec.value must be a single value":   document("KeyValue", "key: k, value: {a: b}"),
		"Consul allows 524288":                document("KeyValue", "key: k, value: "+strings.Repeat("x", 512<<10+1)),
		"is not base64":                       document("KeyValue", "key: k, valueBase64: '?'"),
		"without a scheme or a port":          document("ExternalService", "address: 'db:5432'"),
		`spec.address is "127.0.1"`:           document("ExternalService", "address: 127.0.1"),
		"use a port up to 65535":              document("ExternalService", "address: db, port: 65536"),
		"spec.tags must be a list":            document("ExternalService", "address: db, tags: a"),
		"the servers' own service":            document("ExternalService", "address: db, name: Consul"),
		"spec.meta has the key":               document("ExternalService", "address: db, meta: {a.b: c}"),
		"exactly one of http and tcp":         check("interval: 1s"),
		"a duration with a unit":              check("tcp: 'db:1', interval: 10"),
		"starts with http://":                 check("http: db/health"),
		"HTTP does not allow":                 check(`http: 'http://db', header: {A: ["b\nC: d"]}`),
		"text that starts with !":             document("PreparedQuery", "service: {name: a, tags: [!canary ]}"),
		"add spec.template":                   document("PreparedQuery", "service: {name: '${name.full}'}"),
		"has no group 2":                      document("PreparedQuery", "template: {regexp: (a)}, service: {name: '${match(2)}'}"),
		"use ${name.full}":                    document("PreparedQuery", "template: {}, service: {name: '${name.sufix}'}"),
		"exactly one of rules, hcl":           document("ACLPolicy", ""),
		"needs a segment":                     document("ACLPolicy", "rules: [{resource: key_prefix, disposition: write}]"),
		"is reserved":                         document("ACLPolicy", "name: Global-Management, hcl: 'acl = \"read\"'"),
		"holds server-acl-init's mark":        document("ACLRole", "description: '[legate.consul/v1 cluster=a]'"),
		"spec.accessorID must be a UUID":      document("ACLToken", "accessorID: x"),
	} {
		_, err := load(text)
		assert.ErrorContains(t, err, says)
	}
}

func TestOnlyServerACLInitsNamesAreReserved(t *testing.T) {
	for _, name := range []string{"vault_agent_policy", "node_agents", "dns_ns", "client-acl"} {
		assert.NotRegexp(t, reservedName, name)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(readSample(f))
	f.Add("&a {apiVersion: legate.consul/v1alpha1, kind: ACLToken, metadata: *a, spec: {<<: *a, roles: [*a]}}")
	f.Fuzz(func(t *testing.T, text string) {
		input, err := load(text)
		if err != nil {
			require.Regexp(t, "^(reading )?standard input", err.Error())
			return
		}
		for _, d := range input.Documents {
			require.Empty(t, compare(d.want.fields(), NewDocument(d.Object).want.fields()))
			if k := as[*key](d.want); k != nil {
				require.False(t, strings.HasPrefix(filepath.Join("/", k.Key), "/"+reservedKeys))
			}
		}
	})
}
