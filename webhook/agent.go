package webhook

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/legate-k8s/legate/internal/contract"
)

// launch is how an agent is started, which decides how our config reaches it.
type launch int

const (
	// direct passes the container's arguments on to Consul.
	direct launch = iota
	// imageDefault has no arguments, so the image would start a dev server.
	imageDefault
	// inShell ignores further arguments: the script must load the config.
	inShell
	// opaque is a program that we cannot see into.
	opaque
)

// agent is a container of the pod's own that runs Consul.
type agent struct {
	*container
	launch launch
	// flags follow "consul agent". A variable is written $(NAME) in them.
	flags []string
	// indirectDirs are those of ours that a script seems to pass on, though not in plain flags.
	indirectDirs []string
}

const configDirFlag = "-config-dir=" + contract.ConfigDir

// findAgent returns the pod's agent, or nil if it has none.
func findAgent(spec *podSpec, name string) (*agent, *refusal) {
	if name == noAgent {
		return nil, nil
	}
	var found *agent
	for c := range spec.allContainers {
		if name != "" && c.Name != name {
			continue
		}
		if !c.keepsRunning() {
			if name == "" {
				continue
			}
			return nil, refuse(badAnnotation, "annotation %s names %s, an init container that must exit: give it restartPolicy: Always",
				agentContainerAnnotation, c.field())
		}
		next := recognise(c, name != "")
		if next != nil && found != nil {
			return nil, refuse(conflict, "%s and %s both run a Consul agent: name the one to configure in the annotation %s",
				found.field(), c.field(), agentContainerAnnotation)
		}
		if next != nil {
			found = next
		}
	}
	return found, nil
}

// recognise looks at what a container runs. The image alone is not enough:
// Consul's also serves for its CLI, and other images have an agent verb too.
func recognise(c *container, named bool) *agent {
	official := isConsulImage(c.Image)
	if len(c.Command) == 0 {
		if len(c.Args) == 0 && official {
			return &agent{container: c, launch: imageDefault}
		}
		if len(c.Args) > 0 && c.Args[0] == "agent" && (official || named) {
			return &agent{container: c, flags: c.Args[1:]}
		}
	}
	words := slices.Concat(c.Command, c.Args)
	if script, parameters, ok := shellScript(words); ok {
		if found := agentInScript(script, parameters, official || named); found != nil {
			found.container = c
			return found
		}
	} else if flags, ok := agentFlags(words, official || named); ok {
		return &agent{container: c, flags: flags}
	}
	if named {
		return &agent{container: c, launch: opaque}
	}
	return nil
}

func isConsulImage(image string) bool {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], ":")
	// Bitnami's has the name, but an entrypoint and a default command of its own.
	return name == "consul" && !strings.Contains(image, "bitnami") || name == "consul-enterprise"
}

// mentionOnly lists programs that take "consul agent" as text.
var mentionOnly = []string{"echo", "printf", "logger", "grep", "pgrep", "pkill", "pidof", "man"}

var wrappers = []string{"exec", "env", "tini", "dumb-init", "su-exec", "gosu", "nice", "nohup", "docker-entrypoint.sh"}

// agentFlags finds "consul agent" in a command, behind any wrapper such as tini or env.
func agentFlags(words []string, trustEntrypoint bool) ([]string, bool) {
	for i := 1; i < len(words); i++ {
		if words[i] != "agent" {
			continue
		}
		program := path.Base(words[i-1])
		if program == "consul" || trustEntrypoint && (program == "docker-entrypoint.sh" || strings.HasPrefix(program, "$(")) {
			// Behind another word and with no flag, it is more likely a message, as in: log Waiting for consul agent.
			first, flags := path.Base(words[0]), words[i+1:]
			hasFlag := len(flags) > 0 && (strings.HasPrefix(flags[0], "-") || strings.HasPrefix(flags[0], "$("))
			return flags, !slices.Contains(mentionOnly, first) && (i == 1 || hasFlag || slices.Contains(wrappers, first))
		}
	}
	return nil, false
}

// values yields each value of one of the agent's flags, in any of Go's spellings.
func (a *agent) values(flag string) []string {
	var values []string
	for i, word := range a.flags {
		name, value, hasValue := strings.Cut(word, "=")
		if name != "-"+flag && name != "--"+flag {
			continue
		}
		if !hasValue && i+1 < len(a.flags) {
			value = a.flags[i+1]
		}
		values = append(values, value)
	}
	return values
}

// value returns the value that counts, which is the last.
func (a *agent) value(flag string) (string, bool) {
	values := a.values(flag)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

var serverInHCL = regexp.MustCompile(`(^|[\s,{"])server"?\s*[=:]\s*true\b`)

func (a *agent) isServer() bool {
	return slices.ContainsFunc(a.values("hcl"), serverInHCL.MatchString) || slices.ContainsFunc([]string{"server", "dev", "bootstrap", "bootstrap-expect"}, func(flag string) bool {
		value, set := a.value(flag)
		return set && !strings.EqualFold(value, "false")
	})
}

func (a *agent) loadsDir(dir string) bool {
	is := func(want string) func(string) bool {
		return func(value string) bool { return path.Clean(value) == want }
	}
	return slices.Contains(a.indirectDirs, dir) ||
		slices.ContainsFunc(a.values("config-dir"), is(dir)) ||
		slices.ContainsFunc(a.values("config-file"), is(path.Join(dir, contract.ConfigFileName)))
}

// loadConfig makes the agent read the directory that client-acl-init writes.
func (m *mutation) loadConfig() *refusal {
	a := m.agent
	added, refusal := m.definitionFlags()
	switch {
	case refusal != nil:
		return refusal
	case a.loadsDir(contract.ConfigDir):
	case a.launch == inShell:
		return refuse(configNotLoaded, "%s.command starts Consul inside a shell, which would never load legate's config: "+
			"add %s after \"consul agent\". If this is no agent, set the annotation %s to %q",
			a.field(), configDirFlag, agentContainerAnnotation, noAgent)
	case a.launch == opaque:
		m.warn("legate cannot see how %s starts Consul: make sure that it passes %s", a.field(), configDirFlag)
	default:
		added = append(added, encode(configDirFlag))
	}
	if a.launch == imageDefault {
		added = slices.Insert(added, 0, encode("agent"))
		m.warn("%s has no arguments, so its image would start a dev server: it runs as a client agent instead", a.field())
	}
	m.extend(a.pointer("args"), a.Args != nil, added...)
	return nil
}
