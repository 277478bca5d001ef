package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/suggest"
)

// Document is one declared object, checked.
type Document struct {
	Object v1alpha1.Object
	// File is "" for an object from Kubernetes.
	File string

	node   *yaml.Node
	want   resource
	faults []error
}

// NewDocument checks an object from Kubernetes. Its faults appear in the plan.
func NewDocument(object v1alpha1.Object) *Document {
	d := &Document{Object: object}
	d.compile()
	return d
}

// Source names an object as marks and plans do: Kind/name.
func Source(object v1alpha1.Object) string { return object.KindName() + "/" + object.GetName() }

func (d *Document) err() error { return errors.Join(d.faults...) }

var objectName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// compile turns the object into what Consul should hold.
func (d *Document) compile() {
	name := d.Object.GetName()
	if !objectName.MatchString(name) || len(name) > 253 {
		d.fault("metadata.name", "is %q: use up to 253 letters, digits, dashes, dots and underscores", name)
		return
	}
	d.checkAnnotations()
	switch object := d.Object.(type) {
	case *v1alpha1.ExternalService:
		d.want = d.compileService(&object.Spec)
	case *v1alpha1.ACLPolicy:
		d.want = d.compilePolicy(&object.Spec)
	case *v1alpha1.ACLRole:
		d.want = d.compileRole(&object.Spec)
	case *v1alpha1.ACLToken:
		d.want = d.compileToken(&object.Spec)
	case *v1alpha1.PreparedQuery:
		d.want = d.compileQuery(&object.Spec)
	case *v1alpha1.KeyValue:
		d.want = d.compileKey(&object.Spec)
	}
}

func (d *Document) checkAnnotations() {
	annotations := d.Object.GetAnnotations()
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		known := []string{v1alpha1.AdoptAnnotation, v1alpha1.AdoptFromAnnotation}
		switch value := annotations[name]; {
		case strings.HasPrefix(name, contract.Prefix) && !slices.Contains(known, name):
			d.fault("metadata.annotations", "has %s, which means nothing here. Did you mean %s?", name, suggest.Nearest(name, known))
		case name == v1alpha1.AdoptAnnotation && value != "true" && value != "false":
			d.fault("metadata.annotations", `has %s: %q: use "true" or "false"`, name, value)
		}
	}
}

// fault records a fault in a field, such as spec.checks[0].tcp.
func (d *Document) fault(path, format string, args ...any) {
	d.faults = append(d.faults, fmt.Errorf("%s%s %s", d.where(path), path, fmt.Sprintf(format, args...)))
}

// where starts a message about a field with its file, line and object.
func (d *Document) where(path string) string {
	if d.node == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d: %s: ", d.File, lineOf(d.node, path), Source(d.Object))
}

// lineOf returns a field's line, or that of the nearest one above it that exists.
func lineOf(node *yaml.Node, path string) int {
	line := node.Line
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		node = resolve(node)
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
			node = node.Content[i]
			line = node.Line
			continue
		}
		key, value := lookup(node, step)
		if key == nil {
			break
		}
		node, line = value, key.Line
	}
	return line
}

// A nameRule is what Consul allows in one kind of name.
type nameRule struct {
	pattern *regexp.Regexp
	advice  string
}

var (
	catalogName  = nameRule{regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,254}$`), "letters, digits, dashes, dots and underscores"}
	plainName    = nameRule{regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`), "up to 128 letters, digits, dashes and underscores"}
	identityName = nameRule{regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]{0,254}[a-z0-9])?$`), "lower-case letters, digits, dashes and underscores"}
)

func (d *Document) checkName(path, name string, rule nameRule) {
	if !rule.pattern.MatchString(name) {
		d.fault(path, "is %q: use %s", name, rule.advice)
	}
}

// nameOr checks a name that defaults to metadata.name.
func (d *Document) nameOr(path, name string, rule nameRule) string {
	name = cmp.Or(name, d.Object.GetName())
	d.checkName(path, name, rule)
	return name
}

func (d *Document) checkNames(path string, names []string, rule nameRule) {
	for i, name := range names {
		d.checkName(fmt.Sprintf("%s[%d]", path, i), name, rule)
	}
}

func (d *Document) duration(path, text string, fallback, least time.Duration) time.Duration {
	if text == "" {
		return fallback
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < least {
		d.fault(path, "is %q: use a duration with a unit, like 10s, of at least %s", text, least)
	}
	return duration
}

// Consul's limits on the meta of a node or a service.
const (
	maxMetaPairs = 64
	maxMetaValue = 512
)

func (d *Document) checkMeta(path string, meta map[string]string) {
	if len(meta) > maxMetaPairs {
		d.fault(path, "has %d keys: Consul allows %d", len(meta), maxMetaPairs)
	}
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if !plainName.pattern.MatchString(key) {
			d.fault(path, "has the key %q: use %s", key, plainName.advice)
		} else if len(meta[key]) > maxMetaValue {
			d.fault(path+"."+key, "has %d bytes: Consul allows %d", len(meta[key]), maxMetaValue)
		}
	}
}
