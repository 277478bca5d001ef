package webhook

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/legate-k8s/legate/internal/contract"
)

// maxScript bounds the shell parser, which recurses as deep as a script nests.
// A longer script is only searched as text.
const maxScript = 16 << 10

var (
	shells        = []string{"sh", "bash", "ash", "dash", "zsh", "ksh"}
	agentInText   = regexp.MustCompile(`(?m)^[^#\n]*\bconsul[ \t]+agent\b`)
	allParameters = reference("@")
)

// shellScript returns the script of a command like "sh -ec SCRIPT", and what follows it.
func shellScript(words []string) (script string, parameters []string, ok bool) {
	start := slices.IndexFunc(words, func(word string) bool { return slices.Contains(shells, path.Base(word)) })
	if start < 0 {
		return "", nil, false
	}
	for i := start + 1; i < len(words); i++ {
		switch word := words[i]; {
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			ok = ok || strings.Contains(word, "c")
			if strings.HasSuffix(word, "o") { // As in -o pipefail.
				i++
			}
		default:
			return word, words[i+1:], ok
		}
	}
	return "", nil, false
}

// agentInScript parses the script, so that a comment or a message about
// "consul agent" is not taken for one.
func agentInScript(script string, parameters []string, trustEntrypoint bool) *agent {
	var file *syntax.File
	if len(script) <= maxScript && (strings.Contains(script, "agent") || slices.Contains(parameters, "agent")) {
		// The kubelet turns $$ into $ before the shell sees it.
		if parsed, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(script, "$$", "$")), ""); err == nil {
			file = parsed
		}
	}
	if file == nil {
		return agentInUnparsed(script)
	}

	var found *agent
	var words strings.Builder
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			if found == nil {
				found = agentInCall(node, parameters, trustEntrypoint)
			}
		case *syntax.Word:
			words.WriteString(wordText(node.Parts) + " ")
		}
		return true
	})
	// The flag may be in a variable, as in ARGS="-config-dir=...".
	if found != nil && slices.ContainsFunc(found.flags, func(word string) bool {
		return strings.HasPrefix(word, "$(") || strings.Contains(word, "-config-dir=$(")
	}) {
		found.indirectDirs = mentionedDirs(words.String())
	}
	return found
}

func mentionedDirs(text string) []string {
	return slices.DeleteFunc([]string{contract.ConfigDir, contract.DefinitionsDir}, func(dir string) bool { return !strings.Contains(text, dir) })
}

func agentInUnparsed(script string) *agent {
	if !strings.Contains(script, "agent") || !agentInText.MatchString(script) {
		return nil
	}
	return &agent{launch: inShell, indirectDirs: mentionedDirs(script)}
}

func agentInCall(call *syntax.CallExpr, parameters []string, trustEntrypoint bool) *agent {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i] = wordText(word.Parts)
	}
	// As in su consul -c 'consul agent', or a shell within the shell.
	if i := slices.Index(words, "-c"); i >= 0 && i+1 < len(words) && !slices.Contains(mentionOnly, path.Base(words[0])) {
		if nested := agentInUnparsed(words[i+1]); nested != nil {
			return nested
		}
	}
	// The first parameter is $0. With it there, "$@" passes the container's arguments on.
	at := slices.Index(words, allParameters)
	passesOn := at >= 0 && len(parameters) > 0
	if passesOn {
		words = slices.Concat(words[:at], parameters[1:], words[at+1:])
	}
	flags, ok := agentFlags(words, trustEntrypoint)
	switch {
	case !ok:
		return nil
	case passesOn:
		return &agent{launch: direct, flags: flags}
	}
	return &agent{launch: inShell, flags: flags}
}

// unknownText stands for what only the running shell can work out.
const unknownText = "$(?)"

// wordText unquotes a word, and writes its variables as the kubelet does.
func wordText(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(wordText(part.Parts))
		default:
			text.WriteString(expansionText(part))
		}
	}
	return text.String()
}

func expansionText(part syntax.WordPart) string {
	switch part := part.(type) {
	case *syntax.ParamExp:
		if part.Param != nil && part.Exp == nil && part.Repl == nil && part.Slice == nil && !part.Length && !part.Excl {
			return reference(part.Param.Value)
		}
	case *syntax.CmdSubst: // To the shell's parser, the kubelet's $(NAME) is a command.
		if len(part.Stmts) == 1 {
			if call, ok := part.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(call.Args) == 1 {
				return reference(call.Args[0].Lit())
			}
		}
	}
	return unknownText
}
