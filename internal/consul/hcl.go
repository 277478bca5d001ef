package consul

import (
	"fmt"
	"strings"
)

// QuoteHCL keeps text as text in an ACL rule. It also escapes "${", after which
// HCL would not take a quote as the string's end.
func QuoteHCL(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\$`, r) {
			fmt.Fprintf(&quoted, `\U%08x`, r)
		} else {
			quoted.WriteRune(r)
		}
	}
	return `"` + quoted.String() + `"`
}
