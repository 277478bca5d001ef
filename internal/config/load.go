package config

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/legate-k8s/legate/internal/textfile"
)

// maxFileSize is the most that the chart's ConfigMap holds.
const maxFileSize = 1 << 20

// Load reads and validates a values file. Paths in it are relative to its directory.
func Load(path string) (*Values, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("reading the values: %w", err)
	}
	values, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, credential := range values.credentials() {
		if credential.File != "" && !filepath.IsAbs(credential.File) {
			credential.File = filepath.Join(filepath.Dir(path), credential.File)
		}
	}
	return values, nil
}

// Parse reads and validates values that are not in a file, such as those in the chart's ConfigMap.
func Parse(text string) (*Values, error) {
	root, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	values := Default()
	if root != nil {
		var b binder
		if err := b.bind(root, reflect.ValueOf(values).Elem(), ""); err != nil {
			return nil, err
		}
		values.Notices = b.notices
	}
	return values, values.Validate()
}

// onlyDocument returns the one document that is not empty, or nil.
func onlyDocument(text string) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, textfile.ExplainYAML(err, text)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here: merge the two", document.Line)
		default:
			root = document.Content[0]
		}
	}
}
