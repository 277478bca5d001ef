package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/suggest"
	"github.com/legate-k8s/legate/internal/textfile"
)

const (
	maxFileSize = 64 << 20
	stdinName   = "standard input"
)

// Input is what Load found.
type Input struct {
	Documents []*Document
	// Skipped counts the documents of other APIs, such as Deployments.
	Skipped int

	faults  []error
	sources map[string]*Document
}

// Load reads files, directories and, for "-", stdin. Its error lists the faults of all of them.
func Load(paths []string, stdin io.Reader) (*Input, error) {
	in := &Input{sources: map[string]*Document{}}
	for _, path := range paths {
		if path == "-" {
			if text, err := textfile.Decode(stdin, maxFileSize); err != nil {
				in.faults = append(in.faults, fmt.Errorf("reading %s: %w", stdinName, err))
			} else {
				in.parse(stdinName, text)
			}
		} else if err := in.read(path); err != nil {
			in.faults = append(in.faults, err)
		}
	}
	return in, summarize(in.faults)
}

// read follows links, since a document that it missed would be pruned.
func (in *Input) read(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		text, err := textfile.Read(path, maxFileSize)
		if err == nil {
			in.parse(path, text)
		}
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if child := filepath.Join(path, entry.Name()); isInput(child, entry) {
			if err := in.read(child); err != nil {
				return err
			}
		}
	}
	return nil
}

func isInput(path string, entry fs.DirEntry) bool {
	if strings.HasPrefix(entry.Name(), ".") {
		return false
	}
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		return true
	}
	info, err := os.Stat(path)
	return err != nil || info.IsDir()
}

func (in *Input) parse(file, text string) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			in.faults = append(in.faults, fmt.Errorf("%s: %w", file, err))
			return
		}
		root := resolve(document.Content[0])
		items := []*yaml.Node{root}
		if _, list := lookup(root, "items"); list != nil && strings.HasSuffix(textAt(root, "kind"), "List") && list.Kind == yaml.SequenceNode {
			items = list.Content
		} else if root.Kind == yaml.SequenceNode {
			items = root.Content
		}
		for _, item := range items {
			if item = resolve(item); isNull(item) {
				continue
			}
			if err := in.add(file, item); err != nil {
				in.faults = append(in.faults, fmt.Errorf("%s:%d: %w", file, item.Line, err))
			}
		}
	}
}

var kindsByName = func() map[string]v1alpha1.Kind {
	kinds := map[string]v1alpha1.Kind{}
	for _, kind := range v1alpha1.Kinds {
		kinds[kind.New().KindName()] = kind
	}
	return kinds
}()

var ourVersion = v1alpha1.GroupVersion.String()

func (in *Input) add(file string, node *yaml.Node) error {
	version, kindName := strings.TrimSpace(textAt(node, "apiVersion")), strings.TrimSpace(textAt(node, "kind"))
	kind, known := kindsByName[kindName]
	switch {
	case version == "" || kindName == "":
		return fmt.Errorf("this document needs apiVersion and kind: start it with apiVersion: %s", ourVersion)
	case version == ourVersion && !known:
		return fmt.Errorf("kind %q is unknown. Did you mean %s?", kindName, suggest.Nearest(kindName, slices.Sorted(maps.Keys(kindsByName))))
	// To skip a document of ours with a misspelt apiVersion would be to prune its object.
	case version != ourVersion && (known || strings.HasPrefix(strings.ToLower(version), "legate")):
		return fmt.Errorf("apiVersion is %q: use %s", version, ourVersion)
	case version != ourVersion:
		in.Skipped++
		return nil
	}

	d := &Document{Object: kind.New(), File: file, node: node}
	d.bindObject()
	if len(d.faults) == 0 {
		d.compile()
	}
	if first, twice := in.sources[Source(d.Object)]; twice && len(d.faults) == 0 {
		d.fault("metadata.name", "is already used at %s:%d", first.File, first.node.Line)
	}
	in.sources[Source(d.Object)] = d
	in.Documents, in.faults = append(in.Documents, d), append(in.faults, d.faults...)
	return nil
}

func (d *Document) bindObject() {
	_, metadata := lookup(d.node, "metadata")
	d.Object.SetName(textAt(metadata, "name"))
	d.eachEntry(d.node, "", func(name string, value *yaml.Node) {
		switch name {
		case "apiVersion", "kind", "status":
		case "metadata":
			d.bindMetadata(resolve(value))
		case "spec":
			d.bind(value, reflect.ValueOf(d.Object).Elem().FieldByName("Spec"), name)
		default:
			d.unknownField("", name, []string{"apiVersion", "kind", "metadata", "spec"})
		}
	})
	// A file that was cut short must not empty a role.
	if _, spec := lookup(d.node, "spec"); len(d.faults) == 0 && (spec == nil || isNull(spec)) {
		d.fault("spec", "is missing")
	}
}

// bindMetadata passes over what only Kubernetes uses.
func (d *Document) bindMetadata(node *yaml.Node) {
	known := fieldsOf(reflect.TypeFor[metav1.ObjectMeta]())
	d.eachEntry(node, "metadata", func(name string, value *yaml.Node) {
		if name == "annotations" {
			var annotations map[string]string
			d.bind(value, reflect.ValueOf(&annotations).Elem(), "metadata.annotations")
			d.Object.SetAnnotations(annotations)
		} else if known[name] == nil {
			d.unknownField("metadata.", name, slices.Sorted(maps.Keys(known)))
		}
	})
}
