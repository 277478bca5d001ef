package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/legate-k8s/legate/internal/suggest"
)

// binder lays parsed YAML over Values. A stock unmarshaller would not name the
// full key, suggest the nearest one, or take a quoted number.
type binder struct {
	notices []string
}

// keyError is a fault at one key of the file.
type keyError struct {
	line    int
	key     string
	problem string
}

func (e *keyError) Error() string { return fmt.Sprintf("line %d: %s %s", e.line, e.key, e.problem) }

func faultAt(node *yaml.Node, key, format string, args ...any) error {
	if key == "" {
		key = "the file"
	}
	return &keyError{node.Line, key, fmt.Sprintf(format, args...)}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return resolve(node).ShortTag() == "!!null" }

func (b *binder) bind(node *yaml.Node, target reflect.Value, key string) error {
	node = resolve(node)
	// Elsewhere a null means the default. Here that would be another cluster's identity.
	if isNull(node) && key == "global.name" {
		return faultAt(node, key, "is empty: name this cluster, or remove the key")
	}
	if isNull(node) || target.Type() == reflect.TypeFor[ChartOnly]() {
		return nil
	}
	if agentConfig, ok := target.Addr().Interface().(*AgentConfig); ok {
		return bindAgentConfig(node, agentConfig, key)
	}
	switch kind := target.Kind(); {
	case kind == reflect.Struct && target.Type() != reflect.TypeFor[resource.Quantity]():
		return b.bindStruct(node, target, key)
	case kind == reflect.Map:
		return b.bindMap(node, target, key)
	case kind == reflect.Slice:
		return b.bindList(node, target, key)
	case node.Kind != yaml.ScalarNode:
		return faultAt(node, key, "must be a single value")
	}
	if want := bindScalar(strings.TrimSpace(node.Value), target); want != "" {
		return faultAt(node, key, "is %q: it must be %s", node.Value, want)
	}
	return nil
}

// bindScalar sets target from text, or says what the text should have been.
func bindScalar(text string, target reflect.Value) (want string) {
	var err error
	switch field := target.Addr().Interface().(type) {
	case *string:
		*field = text
	case *bool:
		*field, err = parseBool(text)
		want = "true or false"
	case *Switch:
		if *field = nil; text != "-" {
			*field = new(false)
			**field, err = parseBool(text)
		}
		want = `true, false or "-"`
	case *int:
		*field, err = strconv.Atoi(text)
		want = "a whole number"
	case *time.Duration:
		*field, err = time.ParseDuration(text)
		want = "a duration like 30s or 5m"
	case *resource.Quantity:
		*field, err = ParseQuantity(text)
		want = "a quantity like 100m or 64Mi"
	default:
		panic("config: no binding for " + target.Type().String())
	}
	if err == nil {
		return ""
	}
	return want
}

// parseBool takes the words that Helm's YAML 1.1 does, quoted or not.
func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, nil
	case "false", "no", "n", "off":
		return false, nil
	}
	return false, strconv.ErrSyntax
}

func (b *binder) bindList(node *yaml.Node, target reflect.Value, key string) error {
	if node.Kind != yaml.SequenceNode {
		return faultAt(node, key, "must be a list, with a dash before each item")
	}
	target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := b.bind(item, target.Index(i), fmt.Sprintf("%s[%d]", key, i)); err != nil {
			return err
		}
	}
	return nil
}

func (b *binder) bindMap(node *yaml.Node, target reflect.Value, key string) error {
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	return eachEntry(node, key, func(name string, value *yaml.Node) error {
		var item reflect.Value // A null deletes, as in Helm.
		if !isNull(value) {
			item = reflect.New(target.Type().Elem()).Elem()
			if err := b.bind(value, item, key+"."+name); err != nil {
				return err
			}
		}
		target.SetMapIndex(reflect.ValueOf(name).Convert(target.Type().Key()), item)
		return nil
	})
}

func (b *binder) bindStruct(node *yaml.Node, target reflect.Value, key string) error {
	var names []string
	var fields [][]int
	for _, field := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names, fields = append(names, name), append(fields, field.Index)
		}
	}
	return eachEntry(node, key, func(name string, value *yaml.Node) error {
		child := strings.TrimPrefix(key+"."+name, ".")
		if i := slices.Index(names, name); i >= 0 {
			return b.bind(value, target.FieldByIndex(fields[i]), child)
		}
		if rule, ok := foreignKeys[child]; ok {
			return b.applyForeign(rule, value, child)
		}
		nearest := suggest.Nearest(name, append(names, foreignKeysUnder(key)...))
		return faultAt(value, child, "is not a setting. Did you mean %s?", strings.TrimPrefix(key+"."+nearest, "."))
	})
}

// eachEntry visits a mapping in the order of its lines, with merge keys resolved.
func eachEntry(node *yaml.Node, key string, visit func(name string, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return faultAt(node, key, "must hold keys and values, indented beneath it")
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil {
		return faultAt(node, key, "cannot be read: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	names := make([]string, 0, len(entries))
	for name := range entries {
		names = append(names, name)
	}
	slices.Sort(names)
	slices.SortStableFunc(names, func(a, b string) int { return entries[a].Line - entries[b].Line })
	for _, name := range names {
		if err := visit(name, new(entries[name])); err != nil {
			return err
		}
	}
	return nil
}
