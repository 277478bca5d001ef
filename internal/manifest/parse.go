package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/textfile"
)

// document is a YAML document node that is not empty.
type document struct{ *yaml.Node }

func (d document) root() *yaml.Node { return d.Content[0] }

func parse(text string) ([]document, error) {
	// JSON is nearly YAML, but not in its escapes, its tabs, or as a stream of values.
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		if documents, err := parseJSON(text); err == nil {
			return documents, nil
		}
	}
	var documents []document
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		next := document{new(yaml.Node)}
		if err := decoder.Decode(next.Node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, textfile.ExplainYAML(err, text)
		}
		if next.root().ShortTag() == "!!null" {
			continue
		}
		if err := expandAliases(&next); err != nil {
			return nil, err
		}
		documents = append(documents, next)
	}
}

func parseJSON(text string) ([]document, error) {
	var documents []document
	for decoder := jsontext.NewDecoder(strings.NewReader(text)); ; {
		root, err := readJSON(decoder)
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document{&yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{root}}})
	}
}

// needsQuotes matches text that the encoder would leave bare and kubectl's YAML
// 1.1 would misread, and text that a block scalar would not keep.
var needsQuotes = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|<<|=)$|^[-+]?[0-9][0-9_:.]*$|^\s|[\x{85}\x{2028}\x{2029}]`)

// readJSON reads one value as nodes that print as block YAML.
func readJSON(decoder *jsontext.Decoder) (*yaml.Node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token.Kind() {
	case '"':
		node.Tag, node.Value = "!!str", token.String()
		if needsQuotes.MatchString(node.Value) {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node, nil
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	default:
		node.Value = token.String()
		return node, nil
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		child, err := readJSON(decoder)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = decoder.ReadToken()
	return node, err
}

// toJSON reads a node as kubectl would.
func toJSON(node *yaml.Node) (json.RawMessage, error) {
	text, err := yaml.Marshal(node)
	if err != nil {
		return nil, err
	}
	return k8syaml.YAMLToJSON(text)
}

// expandAliases rewrites a document that has any without them: a patch to one
// container must not reach another that shares its nodes.
func expandAliases(d *document) error {
	if !hasAlias(d.Node) {
		return nil
	}
	line := d.root().Line
	data, err := toJSON(d.root())
	if err == nil {
		d.Content[0], err = readJSON(jsontext.NewDecoder(bytes.NewReader(data)))
	}
	if err != nil {
		return fmt.Errorf("line %d: expanding the document's aliases: %w", line, err)
	}
	d.root().Line = line
	return nil
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || node.Tag == "!!merge" || slices.ContainsFunc(node.Content, hasAlias)
}
