package state

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// fields is an object flattened, for comparing, showing and hashing.
//
// Marks hold digests of these, so a field's name and spelling can never change.
// Empty fields are left out, which lets a release add one.
type fields []field

type field struct {
	name, value string
	secret      bool
}

func (f *fields) text(name, value string) {
	if value != "" {
		*f = append(*f, field{name: name, value: value})
	}
}

func (f *fields) secret(name, value string) {
	if value != "" {
		*f = append(*f, field{name, value, true})
	}
}

func (f *fields) number(name string, value int) {
	if value != 0 {
		f.text(name, strconv.Itoa(value))
	}
}

func (f *fields) flag(name string, value bool) {
	if value {
		f.text(name, "true")
	}
}

func (f *fields) list(name string, items []string) { f.text(name, formatList(items)) }

// set is a list whose order means nothing.
func (f *fields) set(name string, items []string) {
	f.list(name, slices.Compact(slices.Sorted(slices.Values(items))))
}

func (f *fields) pairs(name string, pairs map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		*f = append(*f, field{name: name + "." + key, value: pairs[key]})
	}
}

// formatList escapes only what would be ambiguous. strconv.Quote follows the
// Unicode tables, which change between releases of Go.
func formatList(items []string) string {
	if len(items) == 0 {
		return ""
	}
	escaped := make([]string, len(items))
	for i, item := range items {
		if escaped[i] = item; item == "" || strings.ContainsAny(item, `,"`) {
			escaped[i] = `"` + strings.ReplaceAll(item, `"`, `""`) + `"`
		}
	}
	return "[" + strings.Join(escaped, ", ") + "]"
}

// digest identifies the content of the object with this mark name.
func (f fields) digest(markName string) string {
	text := netstring(make([]byte, 0, 256), markName)
	for _, field := range slices.SortedFunc(slices.Values(f), func(a, b field) int { return strings.Compare(a.name, b.name) }) {
		text = netstring(netstring(text, field.name), field.value)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

func netstring(to []byte, text string) []byte {
	to = append(strconv.AppendInt(to, int64(len(text)), 10), ':')
	return append(append(to, text...), ',')
}

// difference is one field that is not as declared. A nil side is absent.
type difference struct {
	name     string
	old, new *string
	secret   bool
}

func compare(have, want fields) []difference {
	var differences []difference
	for _, wanted := range want {
		found := difference{name: wanted.name, new: &wanted.value, secret: wanted.secret}
		if i := slices.IndexFunc(have, func(f field) bool { return f.name == wanted.name }); i >= 0 {
			found.old, found.secret = &have[i].value, wanted.secret || have[i].secret
		}
		if found.old == nil || *found.old != *found.new {
			differences = append(differences, found)
		}
	}
	for _, had := range have {
		if !slices.ContainsFunc(want, func(f field) bool { return f.name == had.name }) {
			differences = append(differences, difference{name: had.name, old: &had.value, secret: had.secret})
		}
	}
	return differences
}
