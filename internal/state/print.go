package state

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fatih/color"
	"github.com/pmezard/go-difflib/difflib"
)

var (
	green, yellow, red = color.New(color.FgGreen), color.New(color.FgYellow), color.New(color.FgRed)

	styles = map[Action]struct {
		sign   string
		colour *color.Color
	}{Create: {"+", green}, Update: {"~", yellow}, Adopt: {"~", yellow}, Delete: {"-", red}, Disown: {"-", yellow}}
)

// maxShown is the longest value that a plan spells out.
const maxShown = 16 << 10

// Print writes each change, field by field, and a summary. It shows no secret.
// Colour follows color.NoColor.
func (p *Plan) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, c := range p.Changes {
		if c.Action == Keep && len(c.notes) == 0 || c.Err != nil && c.Conflict == "" {
			continue
		}
		if style, changes := styles[c.Action]; changes {
			fmt.Fprintln(out, style.colour.Sprintf("%s %s: %s %s", style.sign, printable(c.Source), c.Action, c.ref))
		} else {
			fmt.Fprintf(out, "  %s: %s\n", c.Source, c.ref)
		}
		for _, note := range c.notes {
			fmt.Fprintln(out, "    #", note)
		}
		if c.Conflict != "" {
			fmt.Fprintln(out, red.Sprint("    ! ", c.Err))
		}
		for _, difference := range c.differences {
			difference.print(out)
		}
	}
	fmt.Fprintln(out, p.summary())
	return out.Flush()
}

func (p *Plan) summary() string {
	counts := map[string]int{}
	for _, c := range p.Changes {
		switch {
		case c.Conflict != "":
			counts["in conflict"]++
		case c.Err != nil:
			counts["in error"]++
		case c.Action == Keep:
			counts["unchanged"]++
		default:
			counts["to "+string(c.Action)]++
		}
	}
	var parts []string
	for _, label := range []string{"to create", "to update", "to adopt", "to delete", "to disown", "in conflict", "in error", "unchanged"} {
		if counts[label] > 0 {
			parts = append(parts, fmt.Sprint(counts[label], " ", label))
		}
	}
	text := "Plan: " + strings.Join(parts, ", ") + "."
	if p.Empty() {
		text = fmt.Sprintf("No changes: %d as declared.", len(p.Changes))
	}
	if p.Undeclared > 0 {
		text += fmt.Sprintf("\nThe owner %q has %d more in Consul, not declared here. --prune deletes those.", p.session.Owner, p.Undeclared)
	}
	return text
}

func (d difference) print(out io.Writer) {
	name := printable(d.name)
	switch {
	case !d.secret && slices.ContainsFunc([]*string{d.old, d.new}, isLines) && showable(d.old) && showable(d.new):
		fmt.Fprintf(out, "      %s:\n", name)
		printLines(out, lines(d.old), lines(d.new))
	case d.old == nil:
		fmt.Fprintln(out, green.Sprint("    + "+name+": "+d.show(*d.new)))
	case d.new == nil:
		fmt.Fprintln(out, red.Sprint("    - "+name+": "+d.show(*d.old)))
	default:
		fmt.Fprintln(out, yellow.Sprint("    ~ "+name+": "+d.show(*d.old)+" -> "+d.show(*d.new)))
	}
}

func (d difference) show(value string) string {
	switch {
	case d.secret:
		return "(hidden)"
	case !showable(&value):
		return fmt.Sprintf("(%d bytes)", len(value))
	case value == "":
		return `""`
	}
	return printable(value)
}

func showable(value *string) bool {
	return value == nil || len(*value) <= maxShown && utf8.ValidString(*value)
}

func isLines(value *string) bool {
	return value != nil && strings.Contains(strings.TrimSuffix(*value, "\n"), "\n")
}

// lines keeps each line's end, so that a lost last newline is a difference.
func lines(value *string) []string {
	if value == nil {
		return nil
	}
	return slices.Collect(strings.Lines(*value))
}

func printLines(out io.Writer, before, after []string) {
	show := func(colour *color.Color, sign string, lines []string) {
		for _, line := range lines {
			if line = strings.TrimSuffix(line, "\n"); strings.ContainsFunc(line, unprintable) {
				line = strconv.Quote(line)
			}
			if line = "      " + sign + " " + line; colour != nil {
				line = colour.Sprint(line)
			}
			fmt.Fprintln(out, line)
		}
	}
	for i, group := range difflib.NewMatcher(before, after).GetGroupedOpCodes(2) {
		if i > 0 {
			fmt.Fprintln(out, "        ...")
		}
		for _, op := range group {
			if op.Tag == 'e' {
				show(nil, " ", before[op.I1:op.I2])
				continue
			}
			show(red, "-", before[op.I1:op.I2])
			show(green, "+", after[op.J1:op.J2])
		}
	}
}

func unprintable(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }

// printable keeps what others wrote to Consul from driving the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unprintable) || strings.TrimSpace(text) != text {
		return strconv.Quote(text)
	}
	return text
}
