package doctor

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// arguments holds a container's flags, under "-name", and its variables, under "NAME".
type arguments map[string][]string

// argumentsOf also looks inside a shell script, which is how consul-k8s starts everything.
func argumentsOf(containers ...*corev1.Container) arguments {
	found := arguments{}
	for _, container := range containers {
		for _, variable := range container.Env {
			if variable.Value != "" {
				found[variable.Name] = append(found[variable.Name], variable.Value)
			}
		}
		words := slices.Concat(container.Command, container.Args)
		if len(words) == 3 && strings.HasSuffix(words[0], "sh") {
			words = wordsOf(words[2])
		}
		for _, word := range words {
			if name, value, given := strings.Cut(word, "="); strings.HasPrefix(name, "-") {
				if !given {
					value = "true"
				}
				found[name] = append(found[name], value)
			}
		}
	}
	return found
}

// wordsOf runs nothing, and leaves out each word that depends on a variable or a command.
func wordsOf(script string) (words []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	for _, statement := range file.Stmts {
		call, isCall := statement.Cmd.(*syntax.CallExpr)
		if !isCall {
			continue
		}
		for _, word := range call.Args {
			if isPlain(word.Parts) {
				if text, err := expand.Literal(&expand.Config{}, word); err == nil {
					words = append(words, text)
				}
			}
		}
	}
	return words
}

func isPlain(parts []syntax.WordPart) bool {
	return !slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		switch part := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
			return false
		case *syntax.DblQuoted:
			return !isPlain(part.Parts)
		}
		return true
	})
}

// first returns the first value under any of the names, or "".
func (a arguments) first(names ...string) string {
	for _, name := range names {
		if value := cmp.Or(a[name]...); value != "" {
			return value
		}
	}
	return ""
}

func (a arguments) method() string { return a.first("-acl-auth-method", "CONSUL_LOGIN_AUTH_METHOD") }
