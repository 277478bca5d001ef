// Package suggest finds what a misspelt name was meant to be.
package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the work for a name that is far from any candidate anyway.
const longest = 64

// Nearest returns the candidate closest to name, whatever the letter case.
// There must be at least one candidate.
func Nearest(name string, candidates []string) string {
	name = strings.ToLower(name[:min(len(name), longest)])
	distance := func(candidate string) int { return levenshtein.ComputeDistance(name, strings.ToLower(candidate)) }
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}
