package migrate

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/textfile"
)

// tree is values as Helm reads them. They stay untyped, since most are copied without being understood.
type tree = map[string]any

func keepNumbers(d *json.Decoder) *json.Decoder {
	d.UseNumber()
	return d
}

// parseTree returns the one document that is not empty.
func parseTree(text string) (tree, error) {
	found := tree{}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		var parsed tree
		if err == nil {
			err = yaml.Unmarshal(document, &parsed, keepNumbers)
		}
		switch {
		case err != nil:
			return nil, textfile.ExplainYAML(fmt.Errorf("it is not a values file: %w", err), text)
		case len(parsed) == 0:
		case len(found) > 0:
			return nil, errors.New("it has a second YAML document: merge the two, as helm get values does")
		default:
			found = parsed
		}
	}
}

// get returns the value at a dotted key, or nil.
func get(values any, key string) any {
	for name := range strings.SplitSeq(key, ".") {
		section, _ := values.(tree)
		values = section[name]
	}
	return values
}

func getText(values any, key string) string {
	if value := get(values, key); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

func getList(values any, key string) []any {
	list, _ := get(values, key).([]any)
	return list
}

// set makes the sections on the way.
func set(values tree, key string, value any) {
	name, rest, nested := strings.Cut(key, ".")
	if !nested {
		values[name] = value
		return
	}
	section, ok := values[name].(tree)
	if !ok {
		section = tree{}
		values[name] = section
	}
	set(section, rest, value)
}

// isOn reads a switch as a template's "if" does, to which the text "false" is
// true. Unset or "-", it is as the fallback.
func isOn(value any, fallback bool) bool {
	switch value := value.(type) {
	case nil:
		return fallback
	case bool:
		return value
	case string:
		return value == "-" && fallback || value != "-" && value != ""
	}
	return true
}

// featureOn reports whether a section of consul-k8s's is switched on in so many words.
func featureOn(value any) bool {
	if section, ok := value.(tree); ok {
		return featureOn(section["enabled"]) || featureOn(section["vault"])
	}
	return isOn(value, false)
}
