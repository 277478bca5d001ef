package state

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/legate-k8s/legate/internal/suggest"
)

// A stock unmarshaller would not name a field's line, would not suggest the
// nearest name, and would turn `value: 1.10` into "1.1".

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// lookup returns a mapping's entry, or nils.
func lookup(node *yaml.Node, name string) (key, value *yaml.Node) {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil, nil
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == name {
			return node.Content[i], resolve(node.Content[i+1])
		}
	}
	return nil, nil
}

func textAt(node *yaml.Node, name string) string {
	if _, value := lookup(node, name); value != nil && !isNull(value) {
		return value.Value
	}
	return ""
}

// bind sets target from node, and records each fault.
func (d *Document) bind(node *yaml.Node, target reflect.Value, path string) {
	if node = resolve(node); isNull(node) {
		return
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.bind(node, target.Elem(), path)
	case reflect.Struct:
		fields := fieldsOf(target.Type())
		d.eachEntry(node, path, func(name string, value *yaml.Node) {
			if index, known := fields[name]; known {
				d.bind(value, target.FieldByIndex(index), path+"."+name)
			} else {
				d.unknownField(path+".", name, slices.Sorted(maps.Keys(fields)))
			}
		})
	case reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		d.eachEntry(node, path, func(name string, value *yaml.Node) {
			item := reflect.New(target.Type().Elem()).Elem()
			d.bind(value, item, path+"."+name)
			target.SetMapIndex(reflect.ValueOf(name), item)
		})
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			d.fault(path, "must be a list, like [a, b]")
			return
		}
		target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			d.bind(item, target.Index(i), fmt.Sprintf("%s[%d]", path, i))
		}
	default:
		d.bindScalar(node, target, path)
	}
}

func (d *Document) unknownField(parent, name string, known []string) {
	d.fault(parent+name, "is not a field. Did you mean %s?", parent+suggest.Nearest(name, known))
}

func (d *Document) bindScalar(node *yaml.Node, target reflect.Value, path string) {
	switch tag := node.ShortTag(); {
	case node.Kind != yaml.ScalarNode:
		d.fault(path, "must be a single value; put quotes around text that starts with { or [")
		return
	// In [!canary] YAML sees a tag and no text.
	case !strings.HasPrefix(tag, "!!") || tag == "!!binary":
		d.fault(path, "has a YAML tag: put quotes around text that starts with !")
		return
	case target.Kind() == reflect.String:
		target.SetString(node.Value)
		return
	}
	text := strings.TrimSpace(node.Value)
	if target.Kind() == reflect.Bool {
		yes := slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(text))
		if !yes && !slices.Contains([]string{"false", "no", "off"}, strings.ToLower(text)) {
			d.fault(path, "is %q: use true or false", text)
		}
		target.SetBool(yes)
		return
	}
	bits := target.Type().Bits()
	if target.CanInt() {
		bits--
	}
	number, err := strconv.ParseUint(text, 10, bits)
	switch {
	case err != nil:
		d.fault(path, "is %q: use a whole number from 0 to %d", text, uint64(1)<<bits-1)
	case len(text) > 1 && text[0] == '0':
		d.fault(path, "is %s, which Kubernetes would read as octal: remove the leading zero", text)
	case target.CanInt():
		target.SetInt(int64(number))
	default:
		target.SetUint(number)
	}
}

// eachEntry visits a mapping, with merge keys resolved.
func (d *Document) eachEntry(node *yaml.Node, path string, visit func(name string, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode {
		d.fault(path, "must hold keys and values, indented beneath it")
		return
	}
	if merge, _ := lookup(node, "<<"); merge != nil {
		var entries map[string]yaml.Node
		if err := node.Decode(&entries); err != nil {
			d.fault(path, "cannot be read: %s", strings.Join(strings.Fields(err.Error()), " "))
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			visit(name, new(entries[name]))
		}
		return
	}
	seen := map[string]bool{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := resolve(node.Content[i])
		if seen[key.Value] {
			d.fault(strings.TrimPrefix(path+"."+key.Value, "."), "is given again in line %d: keep one, or put --- between documents", key.Line)
			continue
		}
		seen[key.Value] = true
		visit(key.Value, node.Content[i+1])
	}
}

var structFields sync.Map

// fieldsOf indexes a struct's fields by their JSON names.
func fieldsOf(of reflect.Type) map[string][]int {
	cached, _ := structFields.Load(of)
	if fields, ok := cached.(map[string][]int); ok {
		return fields
	}
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(of) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Index
		}
	}
	structFields.Store(of, fields)
	return fields
}
