package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// apply carries out a JSON Patch of add operations, which is all that the webhook writes.
func apply(root *yaml.Node, patch []byte) error {
	if patch == nil {
		return nil
	}
	var operations []struct {
		Path  jsontext.Pointer `json:"path"`
		Value json.RawMessage  `json:"value"`
	}
	if err := json.Unmarshal(patch, &operations); err != nil {
		return err
	}
	for _, operation := range operations {
		value, err := readJSON(jsontext.NewDecoder(bytes.NewReader(operation.Value)))
		if err != nil {
			return err
		}
		if !add(follow(root, operation.Path.Parent()), operation.Path.LastToken(), value) {
			return fmt.Errorf("cannot add %s: what should hold it is empty or of the wrong type", operation.Path)
		}
	}
	return nil
}

func follow(node *yaml.Node, pointer jsontext.Pointer) *yaml.Node {
	for token := range pointer.Tokens() {
		if i, err := strconv.Atoi(token); err == nil && node.Kind == yaml.SequenceNode && i < len(node.Content) {
			node = node.Content[i]
		} else if node = child(node, token); node == nil {
			return nil
		}
	}
	return node
}

func add(parent *yaml.Node, token string, value *yaml.Node) bool {
	if parent == nil || parent.Kind == yaml.ScalarNode {
		return false
	}
	// What was a short [] or {} on one line is about to grow.
	parent.Style &^= yaml.FlowStyle
	if parent.Kind == yaml.SequenceNode {
		at, err := strconv.Atoi(token)
		if err != nil { // The token is "-".
			at = len(parent.Content)
		}
		parent.Content = slices.Insert(parent.Content, at, value)
	} else if i := valueIndex(parent, token); i >= 0 {
		parent.Content[i] = value
	} else {
		parent.Content = append(parent.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: token}, value)
	}
	return true
}
