package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

type typeMeta struct{ apiVersion, kind string }

type groupKind struct{ group, kind string }

func (t typeMeta) groupKind() groupKind {
	group, _, hasGroup := strings.Cut(t.apiVersion, "/")
	if !hasGroup {
		group = ""
	}
	return groupKind{group, t.kind}
}

// podPaths says where each built-in kind keeps its pod.
var podPaths = map[groupKind][]string{
	{"", "Pod"}:                   {},
	{"", "PodTemplate"}:           {"template"},
	{"", "ReplicationController"}: {"spec", "template"},
	{"apps", "Deployment"}:        {"spec", "template"},
	{"apps", "ReplicaSet"}:        {"spec", "template"},
	{"apps", "StatefulSet"}:       {"spec", "template"},
	{"apps", "DaemonSet"}:         {"spec", "template"},
	{"batch", "Job"}:              {"spec", "template"},
	{"batch", "CronJob"}:          {"spec", "jobTemplate", "spec", "template"},
}

const maxListDepth = 10

type walker struct {
	*Options
	file string
}

// visit patches an object, or each in a list. Items of a typed list, such as a
// PodList, may leave their type to it.
func (w walker) visit(object *yaml.Node, inherited typeMeta, depth int) error {
	meta := typeMeta{cmp.Or(scalar(object, "apiVersion"), inherited.apiVersion), cmp.Or(scalar(object, "kind"), inherited.kind)}
	if items := child(object, "items"); items != nil && items.Kind == yaml.SequenceNode && strings.HasSuffix(meta.kind, "List") {
		if depth == maxListDepth {
			return fmt.Errorf("%s: lists are nested over %d deep", w.place(object, meta), maxListDepth)
		}
		for _, item := range items.Content {
			if err := w.visit(item, typeMeta{meta.apiVersion, strings.TrimSuffix(meta.kind, "List")}, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	path, hasPod := podPaths[meta.groupKind()]
	err := checkType(object, meta, hasPod)
	if err == nil && hasPod {
		err = w.patch(object, meta, path)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w.place(object, meta), err)
	}
	return nil
}

// checkType refuses what would otherwise pass through uninjected and unnoticed.
func checkType(object *yaml.Node, meta typeMeta, known bool) error {
	if object.Kind != yaml.MappingNode {
		return errors.New("this is not a Kubernetes object, which has the keys apiVersion and kind")
	}
	if meta.kind == "" && child(object, "spec") != nil {
		return errors.New("kind is missing")
	}
	for builtIn := range podPaths {
		if !known && strings.EqualFold(builtIn.kind, meta.kind) && !strings.Contains(meta.apiVersion, ".") {
			return fmt.Errorf("write it as kind: %s, apiVersion: %s", builtIn.kind, strings.TrimPrefix(builtIn.group+"/v1", "/"))
		}
	}
	if group := meta.groupKind().group; !known && (group == "apps" || group == "batch") && child(object, "spec") != nil {
		return fmt.Errorf("%s has no such kind: check its spelling", meta.apiVersion)
	}
	return nil
}

func (w walker) patch(object *yaml.Node, meta typeMeta, path []string) error {
	template := child(object, path...)
	if template == nil || template.Kind != yaml.MappingNode {
		return fmt.Errorf("%s is missing: it must hold the pod's template", strings.Join(path, "."))
	}
	if err := checkUniqueKeys(template); err != nil {
		return err
	}
	pod, err := toJSON(template)
	if err != nil {
		return err
	}
	namespace := cmp.Or(scalar(object, "metadata", "namespace"), w.Namespace)
	patch, warnings, err := w.Patch(pod, namespace, meta.kind+"/"+scalar(object, "metadata", "name"))
	if err != nil && len(path) > 0 {
		return fmt.Errorf("in %s: %w", strings.Join(path, "."), err)
	} else if err != nil {
		return err
	}
	for _, warning := range warnings {
		_, _ = fmt.Fprintf(w.Warnings, "warning: %s: %s\n", w.place(object, meta), warning)
	}
	return apply(template, patch)
}

// checkUniqueKeys refuses a key given twice, since readers differ on which one counts.
func checkUniqueKeys(node *yaml.Node) error {
	seen := map[string]bool{}
	for i, next := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if seen[next.Value] {
				return fmt.Errorf("line %d: the key %s is given twice: keep one", next.Line, next.Value)
			}
			seen[next.Value] = true
		} else if err := checkUniqueKeys(next); err != nil {
			return err
		}
	}
	return nil
}

// place names an object in a message.
func (w walker) place(object *yaml.Node, meta typeMeta) string {
	place := w.file
	if object.Line > 0 {
		place += fmt.Sprintf(":%d", object.Line)
	}
	if meta.kind == "" {
		return place
	}
	return strings.TrimSpace(place + ": " + meta.kind + " " + scalar(object, "metadata", "name"))
}

// child follows keys through mappings. It returns nil if one is missing.
func child(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := valueIndex(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i]
	}
	return node
}

func valueIndex(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

func scalar(node *yaml.Node, keys ...string) string {
	if found := child(node, keys...); found != nil && found.ShortTag() != "!!null" {
		return strings.TrimSpace(found.Value)
	}
	return ""
}
