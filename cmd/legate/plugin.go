package main

import (
	"path/filepath"

	"github.com/spf13/cobra"
)

// runAs sets the arguments by the program's name. kubectl finds a plugin as
// kubectl-legate, and its completions as kubectl_complete-legate.
func runAs(root *cobra.Command, argv []string) *cobra.Command {
	args := argv[1:]
	switch filepath.Base(argv[0]) {
	case "kubectl-legate":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl legate"}
	case "kubectl_complete-legate":
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	return root
}
