package state

import (
	"strings"
	"testing"

	"github.com/fatih/color"
	"github.com/stretchr/testify/assert"
)

func TestADifferenceIsReadableAndSafeToPrint(t *testing.T) {
	color.NoColor = true
	for want, found := range map[string]difference{
		"      value:\n        a\n      - b\n      + c\n": {old: new("a\nb\n"), new: new("a\nc\n")},
		`    ~ value: a -> "a\n"` + "\n":                  {old: new("a"), new: new("a\n")},
		`    - value: "\x1b[2J"` + "\n":                   {old: new("\x1b[2J")},
		"    + value: (2 bytes)\n":                        {new: new("\xff\xfe")},
		"    ~ value: (hidden) -> (hidden)\n":             {old: new("a\nb\n"), new: new("a\nc\n"), secret: true},
	} {
		var out strings.Builder
		found.name = "value"
		found.print(&out)
		assert.Equal(t, want, out.String())
	}
}
