package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/fatih/color"
	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/state"
)

// exitDrift is legate plan's code when Consul is not as declared.
const exitDrift = 2

func newPlanCommand() *cobra.Command {
	var flags stateFlags
	cmd := &cobra.Command{
		Use:   "plan -f PATH",
		Short: "Show how Consul differs from what documents declare",
		Long: "Plan shows what legate apply would change, and writes nothing.\n" +
			"It exits with 0 if Consul is as declared, 2 if it is not, and 1 on an error.",
		Example: "  CONSUL_HTTP_ADDR=https://consul.example.com:8501 legate plan -f consul/ --prune",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			command, err := flags.command(cmd)
			if err != nil {
				return err
			}
			switch plan, err := command.Plan(cmd.Context()); {
			case err != nil:
				return err
			case plan.Blocked():
				return plan.Err()
			case !plan.Empty():
				return &exitError{code: exitDrift}
			}
			return nil
		},
	}
	flags.register(cmd)
	return cmd
}

// ownerFlags says which Consul, and whose objects in it.
type ownerFlags struct{ valuesFile, owner string }

func (f *ownerFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.valuesFile, "config", "", "a values `file` with the servers, CA and token; CONSUL_HTTP_ADDR and its kin override it")
	cmd.Flags().StringVar(&f.owner, "owner", "default", "whose the objects are; give each set of documents a `name` of its own")
}

func (f *ownerFlags) connector(cmd *cobra.Command) (connector *state.Connector, err error) {
	if err := config.CheckStateOwner(f.owner); err != nil {
		return nil, fmt.Errorf("--owner %w", err)
	}
	connector = new(state.Connector)
	if f.valuesFile != "" {
		connector.Values, err = loadValues(cmd, f.valuesFile)
	}
	return connector, err
}

// stateFlags are the same for plan and apply, so that a plan shows what the apply will do.
type stateFlags struct {
	ownerFlags
	paths             []string
	options           state.Options
	prune, allowEmpty bool
	colour            string
}

func (f *stateFlags) register(cmd *cobra.Command) {
	f.ownerFlags.register(cmd)
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.paths, "filename", "f", nil, "a `path`: a file of YAML or JSON, a directory of them, or - for standard input; repeatable")
	flags.BoolVar(&f.prune, "prune", false, "delete this owner's objects that are no longer declared")
	flags.BoolVar(&f.options.Disown, "disown", false, "leave those objects in Consul, without an owner")
	flags.BoolVar(&f.allowEmpty, "allow-empty", false, "accept input without a document, so as to prune everything")
	flags.BoolVar(&f.options.Force, "force", false, "overwrite or delete this owner's objects that someone else changed")
	flags.BoolVar(&f.options.Adopt, "adopt", false, "take over declared objects that exist and have no owner")
	flags.StringVar(&f.options.AdoptFrom, "adopt-from", "", "take over declared objects of the owner with this `name`")
	flags.StringVar(&f.colour, "color", "auto", "`when` to colour the plan: auto, always or never")
	cmd.MarkFlagsMutuallyExclusive("prune", "disown")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
}

func (f *stateFlags) command(cmd *cobra.Command) (*state.Command, error) {
	switch f.colour {
	case "always", "never":
		color.NoColor = f.colour == "never"
	case "auto":
	default:
		return nil, fmt.Errorf("--color is %q: use auto, always or never", f.colour)
	}
	connector, err := f.connector(cmd)
	if err != nil {
		return nil, err
	}
	input, err := state.Load(f.paths, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	if input.Skipped > 0 {
		cmd.PrintErrf("Documents of other APIs, skipped: %d\n", input.Skipped)
	}
	if len(input.Documents) == 0 && !f.allowEmpty {
		return nil, errors.New("the input has no legate.consul document. To remove all of an owner's objects, use --prune --allow-empty")
	}
	if f.options.Owner = f.owner; f.prune || f.options.Disown {
		f.options.Prune = func(string) bool { return true }
	}
	return &state.Command{
		Connector: connector, Options: f.options, Documents: input.Documents,
		Out: cmd.OutOrStdout(), Log: cmd.ErrOrStderr(), Terminal: isatty.IsTerminal(os.Stderr.Fd()),
	}, nil
}
