package webhook

import (
	"encoding/json"
	"slices"
	"strings"
)

// fragment is a JSON value, encoded ahead of time where it is the same for every pod.
type fragment []byte

func encode[T any](value T) fragment {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only this package's own types come here.
	}
	return data
}

// patch writes JSON Patch operations. It has no way to write any but add.
// Pointers are built from constants and indexes, so they need no quoting.
type patch struct{ ops []byte }

func (p *patch) begin(pointer, suffix string) {
	if len(p.ops) == 0 {
		p.ops = append(p.ops, '[')
	} else {
		p.ops = append(p.ops, ',')
	}
	p.ops = append(p.ops, `{"op":"add","path":"`...)
	p.ops = append(p.ops, pointer...)
	p.ops = append(p.ops, suffix...)
	p.ops = append(p.ops, `","value":`...)
}

func (p *patch) add(pointer string, value fragment) { p.addAt(pointer, "", value) }

func (p *patch) addAt(pointer, suffix string, value fragment) {
	p.begin(pointer, suffix)
	p.ops = append(p.ops, value...)
	p.ops = append(p.ops, '}')
}

// extend appends to a list, and creates it if need be. Call it once for each list.
func (p *patch) extend(pointer string, exists bool, items ...fragment) {
	if exists || len(items) == 0 {
		for _, item := range items {
			p.addAt(pointer, "/-", item)
		}
		return
	}
	p.begin(pointer, "")
	separator := byte('[')
	for _, item := range items {
		p.ops = append(append(p.ops, separator), item...)
		separator = ','
	}
	p.ops = append(p.ops, "]}"...)
}

// prepend puts items before those of a list. That moves the others, so it comes
// after every operation on them.
func (p *patch) prepend(pointer string, exists bool, items ...fragment) {
	if !exists {
		p.extend(pointer, false, items...)
		return
	}
	for _, item := range slices.Backward(items) {
		p.addAt(pointer, "/0", item)
	}
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func (p *patch) addLabel(meta *metadata, key, value string) {
	switch label := map[string]string{key: value}; {
	case meta == nil:
		p.add("/metadata", encode(map[string]map[string]string{"labels": label}))
	case meta.Labels == nil:
		p.add("/metadata/labels", encode(label))
	default:
		p.addAt("/metadata/labels/", pointerEscapes.Replace(key), encode(value))
	}
}

// finish returns the patch, or nil if it has no operation.
func (p *patch) finish() []byte {
	if len(p.ops) == 0 {
		return nil
	}
	return append(p.ops, ']')
}

// literal keeps the kubelet from expanding $(NAME) in text.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// reference has the kubelet put a variable's value in its place.
func reference(name string) string { return "$(" + name + ")" }
