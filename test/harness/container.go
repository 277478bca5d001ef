package harness

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Command returns what Start and Run would execute for a container.
func (p *Pod) Command(name string) (Command, error) { return p.command(name, nil) }

func (p *Pod) command(name string, exec []string) (Command, error) {
	container := p.Container(name)
	if container == nil {
		return Command{}, fmt.Errorf("pod %s has no container %s", p.Name, name)
	}
	env, err := p.environment(container)
	if err != nil {
		return Command{}, err
	}
	argv := exec
	if argv == nil {
		for _, word := range slices.Concat(container.Command, container.Args) {
			argv = append(argv, expand(word, env))
		}
		if len(container.Command) == 0 {
			argv = consulEntrypoint(argv)
		}
	}
	env["HOSTNAME"] = p.Name

	var command Command
	for _, word := range argv[1:] {
		command.Args = append(command.Args, p.rewritePaths(container, word))
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+p.rewritePaths(container, env[name]))
	}
	return p.resolve(container, argv[0], command)
}

func (p *Pod) environment(container *corev1.Container) (map[string]string, error) {
	fields := map[string]string{
		"metadata.name":           p.Name,
		"metadata.namespace":      p.Namespace,
		"metadata.uid":            string(p.UID),
		"spec.nodeName":           p.Spec.NodeName,
		"spec.serviceAccountName": p.Spec.ServiceAccountName,
		"status.hostIP":           p.node.IP,
		"status.podIP":            p.IP,
	}
	env := map[string]string{}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = expand(variable.Value, env)
		case from.FieldRef != nil && fields[from.FieldRef.FieldPath] != "":
			env[variable.Name] = fields[from.FieldRef.FieldPath]
		default:
			return nil, fmt.Errorf("the stand-in kubelet cannot supply variable %s of container %s", variable.Name, container.Name)
		}
	}
	return env, nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand follows the kubelet: $(NAME) is replaced if NAME is known, and $$ is one $.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := env[strings.TrimSuffix(match[2:], ")")]; ok {
			return value
		}
		return match
	})
}
