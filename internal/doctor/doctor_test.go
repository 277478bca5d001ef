package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func walkOf(t *testing.T, findings ...finding) *Report {
	t.Helper()
	var checks []check
	for i, found := range findings {
		checks = append(checks, check{"hop-" + strconv.Itoa(i), "A hop", fromHere, nil, func(*exam, context.Context) finding { return found }})
	}
	e := &exam{Options: Options{Here: "here", Done: func(Hop) {}}, statuses: map[string]Status{}}
	report, err := e.walk(t.Context(), checks)
	require.NoError(t, err)
	return report
}

// Scripts read this. A change here needs a new version.
func TestJSONFormatIsFixed(t *testing.T) {
	encoded, err := json.Marshal(walkOf(t, ok("fine"), (&Cause{"code", "Message", "fix."}).with(), unchecked("why"), unused("off")))
	require.NoError(t, err)
	assert.JSONEq(t, `{"version": 1, "status": "failed", "hops": [
		{"id": "hop-0", "title": "A hop", "status": "ok", "from": "here", "details": ["fine"]},
		{"id": "hop-1", "title": "A hop", "status": "failed", "from": "here", "details": [], "cause": {"code": "code", "message": "Message", "fix": "fix."}},
		{"id": "hop-2", "title": "A hop", "status": "unchecked", "details": ["why"]},
		{"id": "hop-3", "title": "A hop", "status": "unused", "details": ["off"]}]}`, string(encoded))
}

func TestOnlyAVerdictIsATick(t *testing.T) {
	for name, found := range map[string]finding{
		"no finding": {}, "nothing probed": worst(), "one of two unchecked": worst(ok("a"), unchecked("b")),
	} {
		report := walkOf(t, ok("fine"), found)
		assert.Equal(t, Unchecked, report.Status, name)
		assert.True(t, strings.HasPrefix(report.Hops[1].String(), "? A hop: not checked"), name)
	}
}

func TestAPodsTextCannotPoseAsAHop(t *testing.T) {
	text := walkOf(t, initFailed.with("bad\n✓ Everything\x1b[2J\u202e\r\n"+strings.Repeat("é", maxDetail))).Hops[0].String()
	assert.Equal(t, 4, strings.Count(text, "\n"), "title, cause, detail and fix")
	assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) || r == unicode.ReplacementChar }))
}

func TestAnInterruptedCheckBlamesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	e := &exam{Options: Options{Done: func(hop Hop) { t.Errorf("showed %v", hop) }}, statuses: map[string]Status{}}
	_, err := e.walk(ctx, []check{{run: func(*exam, context.Context) finding {
		cancel()
		return diagnosed("a server", errors.New("context canceled"))
	}}})
	require.ErrorIs(t, err, context.Canceled)
}

func script(text string) *corev1.Container {
	return &corev1.Container{Command: []string{"/bin/sh", "-ec", text}}
}

func TestScriptsAreReadAndNeverRun(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "ran")
	args := argumentsOf(script("A=b\nexec run -on \\\n -a=\"x y\" -a='z' -b=$A -c=\"$(touch " + marker + ")\" -d=<(true) # -e=1"))
	assert.Equal(t, arguments{"-on": {"true"}, "-a": {"x y", "z"}}, args)
	assert.NoFileExists(t, marker)
	assert.Equal(t, []string{"a.test"}, plainAddresses([]string{"exec=touch " + marker, "provider=aws tag_key=a", "a.test", "a.test"}))
}

func FuzzArguments(f *testing.F) {
	f.Add("exec consul agent -retry-join=\"a:1\" \\\n -hcl='x = 1' -node=${NODE} ~root")
	f.Fuzz(func(t *testing.T, text string) {
		for name := range argumentsOf(script(text)) {
			require.True(t, strings.HasPrefix(name, "-"))
		}
		require.Nil(t, parseHelmRecord([]byte("!"+text)))
	})
}

// documented returns what the manual must quote from a source file: each code, class and message of a cause.
func documented(t *testing.T, path string) (codes, messages []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	require.NoError(t, err)
	text := func(expression ast.Expr) string {
		for sum, isSum := expression.(*ast.BinaryExpr); isSum; sum, isSum = expression.(*ast.BinaryExpr) {
			expression = sum.X
		}
		literal, isLiteral := expression.(*ast.BasicLit)
		require.True(t, isLiteral, "%s has a cause that does not start with a literal", path)
		unquoted, err := strconv.Unquote(literal.Value)
		require.NoError(t, err)
		return unquoted
	}
	named := func(expression ast.Expr, name string) bool {
		identifier, isIdentifier := expression.(*ast.Ident)
		return isIdentifier && identifier.Name == name
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.CompositeLit:
			if named(node.Type, "Cause") {
				codes, messages = append(codes, text(node.Elts[0])), append(messages, text(node.Elts[1]))
			}
		case *ast.KeyValueExpr:
			if named(node.Key, "Cause") {
				messages = append(messages, text(node.Value))
			}
		case *ast.ValueSpec:
			if named(node.Type, "Class") {
				codes = append(codes, text(node.Values[0]))
			}
		}
	}
	return codes, messages
}

func TestEveryCauseAndHopHasItsEntry(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	var codes, messages, headings []string
	for _, pattern := range []string{"causes.go", "../consul/*.go", "../../initcontainer/*.go"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			moreCodes, moreMessages := documented(t, path)
			codes, messages = append(codes, moreCodes...), append(messages, moreMessages...)
		}
	}
	require.Subset(t, codes, []string{"in-cluster-host", "no-leader"})
	require.Contains(t, messages, "The servers have no leader")

	for line := range strings.Lines(string(page)) {
		if heading, isEntry := strings.CutPrefix(line, "### "); isEntry {
			headings = append(headings, strings.TrimSpace(heading))
		}
	}
	assert.ElementsMatch(t, codes, headings, "each code has one entry, and each entry one code")
	var wanted []string
	for _, message := range messages {
		wanted = append(wanted, "> "+message)
	}
	for _, c := range slices.Concat(clusterChecks, podChecks) {
		wanted = append(wanted, "| `"+c.id+"` |")
	}
	assert.Empty(t, slices.DeleteFunc(wanted, func(text string) bool { return strings.Contains(string(page), text) }), "the page lacks these")
}
