package main

import (
	"flag"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWrongFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-watch -hand-back":              "neither -watch nor -remove",
		"-watch -remove":                 "-watch and -remove",
		"-cluster-uid=1":                 "-remove",
		"-remove -cluster-uid=":          "needs a UID",
		"-use-https false":               `"false" is not a flag`,
		"-node-agent=client":             "namespace/name",
		"-node-agent=consul/Client":      "authMethod.nodeAgents[0]",
		"-server-port=0":                 "-server-port",
		"-reap-grace=0":                  "-reap-grace is 0s",
		"-reviewer-token-ttl=1m":         "at least 10m",
		"-resource-prefix=a_b":           "-resource-prefix is global.name",
		"-auth-method-host=http://x:443": "https://",
	} {
		f, err := parseFlags(strings.Fields(args), io.Discard)
		if err == nil {
			_, err = f.values()
		}
		assert.ErrorContains(t, err, want, args)
	}
}

func TestEveryFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/auth-method.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "\n## Flags")
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	new(flags).bind(fs)
	fs.VisitAll(func(f *flag.Flag) { assert.Contains(t, table, "`-"+f.Name+"`") })
}
