package manifest

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v3"
)

var renderers = map[string]func([]document) ([]byte, error){"yaml": renderYAML, "json": renderJSON}

func renderYAML(documents []document) ([]byte, error) {
	var out bytes.Buffer
	for i, document := range documents {
		if i > 0 {
			out.WriteString("---\n")
		}
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		if err := encoder.Encode(document.Node); err != nil {
			return nil, err
		}
		if err := encoder.Close(); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

// renderJSON writes one value, as kubectl does: the object, or a List of them.
func renderJSON(documents []document) ([]byte, error) {
	list := struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Items      []json.RawMessage `json:"items"`
	}{"v1", "List", make([]json.RawMessage, len(documents))}
	for i, document := range documents {
		var err error
		if list.Items[i], err = toJSON(document.root()); err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	var err error
	if len(list.Items) == 1 {
		err = encoder.Encode(list.Items[0])
	} else {
		err = encoder.Encode(list)
	}
	return out.Bytes(), err
}
