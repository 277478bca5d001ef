package textfile

import (
	"fmt"
	"strings"
)

// ExplainYAML adds to a YAML parser's error the invisible cause, if text has one.
func ExplainYAML(err error, text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("%w (line %d is indented with a tab: use spaces)", err, number)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%w (line %d has a non-breaking space: type a plain one)", err, number)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w (line %d is a Markdown fence: remove it)", err, number)
		}
	}
	return err
}
