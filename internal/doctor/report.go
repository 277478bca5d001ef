package doctor

import (
	"fmt"
	"strings"
	"unicode"
)

// Report is the output of -o json. Under one Version, no field, status, hop ID
// or cause code is renamed, removed or given another meaning.
type Report struct {
	Version int `json:"version"`
	// Status is OK, Failed or Unchecked: the worst of the hops'.
	Status Status `json:"status"`
	Hops   []Hop  `json:"hops"`
}

const reportVersion = 1

// Status is what became of a hop.
type Status string

// The statuses.
const (
	OK     Status = "ok"
	Failed Status = "failed"
	// Unchecked is a hop that may or may not work.
	Unchecked Status = "unchecked"
	// Unused is a hop that this installation does not take.
	Unused Status = "unused"
)

// Hop is the result of one check.
type Hop struct {
	ID     string `json:"id"`
	Title  string `json:"title"`
	Status Status `json:"status"`
	// From says where a network probe was made.
	From string `json:"from,omitempty"`
	// Cause is set exactly when the hop failed.
	Cause   *Cause   `json:"cause,omitempty"`
	Details []string `json:"details"`
}

// Cause is why a hop failed. Its code heads an entry of docs/troubleshooting.md.
type Cause struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (r *Report) add(hop Hop) {
	r.Hops = append(r.Hops, hop)
	if hop.Status == Failed || hop.Status == Unchecked && r.Status == OK {
		r.Status = hop.Status
	}
}

// Summary ends the output for people.
func (r *Report) Summary() string {
	counts := map[Status]int{}
	first := ""
	for _, hop := range r.Hops {
		if counts[hop.Status]++; hop.Cause != nil && first == "" {
			first = " Start with " + hop.Cause.Code + ", which docs/troubleshooting.md explains."
		}
	}
	return fmt.Sprintf("%d ok, %d failed, %d not checked, %d not used.%s", counts[OK], counts[Failed], counts[Unchecked], counts[Unused], first)
}

var (
	marks    = map[Status]string{OK: "✓", Failed: "✗", Unchecked: "?", Unused: "-"}
	suffixes = map[Status]string{Unchecked: ": not checked", Unused: ": not used"}
)

// maxShownDetails keeps a big cluster's report readable. JSON has them all.
const maxShownDetails = 10

// String is the hop for people, in whole lines.
func (h Hop) String() string {
	var text strings.Builder
	text.WriteString(marks[h.Status] + " " + h.Title + suffixes[h.Status])
	if h.From != "" {
		text.WriteString(" (from " + h.From + ")")
	}
	line := func(content string) { text.WriteString("\n    " + content) }
	if h.Cause != nil {
		line(h.Cause.Message + ". [" + h.Cause.Code + "]")
	}
	for _, detail := range h.Details[:min(len(h.Details), maxShownDetails)] {
		line(detail)
	}
	if more := len(h.Details) - maxShownDetails; more > 0 {
		line(fmt.Sprintf("and %d more, which -o json lists", more))
	}
	if h.Cause != nil {
		line("Fix: " + h.Cause.Fix)
	}
	return text.String() + "\n"
}

const maxDetail = 800

// oneLine keeps text from pods and servers from posing as a hop, or driving the terminal.
func oneLine(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) > maxDetail {
		text = text[:maxDetail] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
